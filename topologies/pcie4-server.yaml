# A two-socket PCIe 4 server with 8 cards. A typical build of its time, not a product: every figure
# is assumed.
version: 1
name: pcie4-server
description: A two-socket PCIe 4 server with 8 cards
node:
  gpu: A100-PCIe-80GB
  cpu_cores: 64
  memory_bandwidth: 410 GB/s  # 16 channels of DDR4-3200
  socket_bandwidth: 32 GB/s
  pcie_generation: 4
  sockets:
    - {count: 2, gpus: 4}
  nics: 1  # equally near to every socket
  nic_gbps: 100
network: {kind: ethernet}
