# NVIDIA DGX A100 with 8 A100 80 GB. Two EPYC 7742. The disk rates are those measured on Azure's ND
# A100 v4.
# Sources:
#   https://github.com/argonne-lcf/user-guides/blob/7d04a3f91d5e/docs/sophia/index.md
#   https://github.com/Azure/AI-benchmarking-guide/blob/8fd0c6e1bd0f/Azure_Results/ND_A100_v4_results.md
version: 1
name: dgx-a100
description: NVIDIA DGX A100 with 8 A100 80 GB
node:
  gpu: A100-SXM-80GB
  cpu_cores: 128
  host_memory: 2 TiB
  memory_bandwidth: 410 GB/s  # 16 channels of DDR4-3200
  socket_bandwidth: 32 GB/s
  pcie_generation: 4
  sockets:
    - count: 2
      switches:
        - {count: 2, gpus: 2, nics: 2, drives: 1}
  nvlink: switch
  nic_gbps: 200
  nvme: {read: 9.3 GB/s, write: 8.2 GB/s, capacity: 15.36 TB}
network: {kind: infiniband, rails: true, nodes_per_leaf: 20, oversubscription: 1}
