# A node with 8 MI300X. A typical build of its time, not a product: every figure is assumed.
version: 1
name: mi300x-node
description: A node with 8 MI300X
node:
  gpu: MI300X-192GB
  cpu_cores: 128
  host_memory: 2 TiB
  memory_bandwidth: 922 GB/s  # 24 channels of DDR5-4800
  socket_bandwidth: 32 GB/s
  pcie_generation: 5
  sockets:
    - count: 2
      switches:
        - {count: 4, gpus: 1, nics: 1, drives: 1}
  nvlink: mesh
  nic_gbps: 400
  nvme: {read: 48 GB/s, write: 26 GB/s}
network: {kind: roce}
