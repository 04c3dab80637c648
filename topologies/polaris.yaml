# ALCF Polaris with 4 A100 40 GB. One EPYC 7543P, no switches, and 4 NVLinks between each pair of
# GPUs. The NIC and disk rates are assumed.
# Sources:
#   https://github.com/argonne-lcf/user-guides/blob/7d04a3f91d5e/docs/polaris/index.md
version: 1
name: polaris
description: ALCF Polaris with 4 A100 40 GB
node:
  gpu: A100-SXM-40GB
  cpu_cores: 32
  host_memory: 512 GB
  memory_bandwidth: 205 GB/s  # 8 channels of DDR4-3200
  pcie_generation: 4
  sockets:
    - {gpus: 4, nics: 2, drives: 2}
  nvlink: mesh
  nic_gbps: 200
  nvme: {read: 6 GB/s, write: 4 GB/s, capacity: 3.2 TB}
network: {kind: slingshot}
