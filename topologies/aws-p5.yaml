# AWS p5.48xlarge with 8 H100. The two EPYC 7R13, the switches with their PCIe 4 uplinks, the memory
# and the disks are assumed.
# Sources:
#   https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: aws-p5
description: AWS p5.48xlarge with 8 H100
node:
  gpu: H100-SXM-80GB
  cpu_cores: 96
  host_memory: 2 TiB
  memory_bandwidth: 410 GB/s  # 16 channels of DDR4-3200
  socket_bandwidth: 32 GB/s
  pcie_generation: 5
  sockets:
    - count: 2
      switches:
        - {count: 4, lanes: 8, gpus: 1, nics: 4, drives: 1}  # 8 lanes carry what PCIe 4 x16 does
  nvlink: switch
  nic_gbps: 100
  nvme: {read: 28 GB/s, write: 16 GB/s, capacity: 30.72 TB}
network: {kind: efa}
