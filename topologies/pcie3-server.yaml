# A two-socket PCIe 3 server with 8 cards. A typical build of its time, not a product: every figure
# is assumed.
version: 1
name: pcie3-server
description: A two-socket PCIe 3 server with 8 cards
node:
  gpu: T4-16GB
  cpu_cores: 40
  memory_bandwidth: 256 GB/s  # 12 channels of DDR4-2666
  socket_bandwidth: 10 GB/s
  pcie_generation: 3
  sockets:
    - {count: 2, gpus: 4}
  nics: 1  # equally near to every socket
  nic_gbps: 25
network: {kind: ethernet}
