# NVIDIA DGX H100 with 8 H100. Two Xeon 8480C. One GPU and one NIC to a switch is assumed. The disk
# rates are those that DeepNVMe reached on 8 PCIe 5 drives.
# Sources:
#   https://docs.nvidia.com/dgx-basepod/reference-architecture-infrastructure-foundation-enterprise-ai/latest/core-components.html
#   https://github.com/deepspeedai/DeepSpeed/blob/edaa72212672/blogs/deepnvme/06-2025/README.md
version: 1
name: dgx-h100
description: NVIDIA DGX H100 with 8 H100
node:
  gpu: H100-SXM-80GB
  cpu_cores: 112
  host_memory: 2 TiB
  memory_bandwidth: 614 GB/s  # 16 channels of DDR5-4800
  socket_bandwidth: 22 GB/s
  pcie_generation: 5
  sockets:
    - count: 2
      switches:
        - {count: 4, gpus: 1, nics: 1, drives: 1}
  nvlink: switch
  nic_gbps: 400
  nvme: {read: 48 GB/s, write: 26 GB/s, capacity: 30.72 TB}
network: {kind: infiniband, rails: true, nodes_per_leaf: 32, oversubscription: 1}
