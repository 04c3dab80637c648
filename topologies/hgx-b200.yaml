# HGX B200 with 8 B200. One cloud's build, with two Xeon 8580. The switches are assumed, and the
# disks, which vary by vendor, are 4 PCIe 5 drives as DeepNVMe measured them.
# Sources:
#   https://raw.githubusercontent.com/mlcommons/inference_results_v6.0/main/closed/Nebius/systems/nebius_b200_n1.json
#   https://docs.nvidia.com/dgx-basepod/reference-architecture-infrastructure-foundation-enterprise-ai/latest/core-components.html
#   https://github.com/deepspeedai/DeepSpeed/blob/edaa72212672/blogs/deepnvme/06-2025/README.md
version: 1
name: hgx-b200
description: HGX B200 with 8 B200
node:
  gpu: B200-180GB
  cpu_cores: 120
  host_memory: 1.8 TB
  memory_bandwidth: 717 GB/s  # 16 channels of DDR5-5600
  socket_bandwidth: 40 GB/s
  pcie_generation: 5
  sockets:
    - count: 2
      switches:
        - {count: 4, gpus: 1, nics: 1}
  nvlink: switch
  nic_gbps: 400
  nvme: {read: 27 GB/s, write: 11 GB/s}
network: {kind: infiniband, rails: true, nodes_per_leaf: 32, oversubscription: 1}
