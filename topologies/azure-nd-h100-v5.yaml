# Azure ND H100 v5 with 8 H100. Two Xeon 8480C. The switches are those of Azure's NCCL topology
# file. The NIC rate, the memory and the disks' capacity are assumed.
# Sources:
#   https://github.com/Azure/AI-benchmarking-guide/blob/8fd0c6e1bd0f/Azure_Results/ND_H100_v5_results.md
version: 1
name: azure-nd-h100-v5
description: Azure ND H100 v5 with 8 H100
node:
  gpu: H100-SXM-80GB
  cpu_cores: 96
  host_memory: 1900 GiB
  memory_bandwidth: 614 GB/s  # 16 channels of DDR5-4800
  socket_bandwidth: 22 GB/s
  pcie_generation: 5
  sockets:
    - count: 2
      switches:
        - {count: 4, gpus: 1, nics: 1, drives: 1}
  nvlink: switch
  nic_gbps: 400
  nvme: {read: 55.3 GB/s, write: 33.9 GB/s, capacity: 28 TB}
network: {kind: infiniband}
