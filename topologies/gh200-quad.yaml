# Four GH200 superchips in one node. A typical build of its time, not a product: every figure is
# assumed.
version: 1
name: gh200-quad
description: Four GH200 superchips in one node
node:
  gpu: GH200-96GB
  cpu_cores: 288
  host_memory: 480 GB
  memory_bandwidth: 2048 GB/s  # LPDDR5X
  socket_bandwidth: 100 GB/s
  pcie_generation: 5
  sockets:
    - {count: 4, gpus: 1, nics: 1}
  nvlink: mesh
  nic_gbps: 200
network: {kind: infiniband}
