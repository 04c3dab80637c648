# A two-socket PCIe 5 server with 8 cards. A typical build of its time, not a product: every figure
# is assumed.
version: 1
name: pcie5-server
description: A two-socket PCIe 5 server with 8 cards
node:
  gpu: H100-PCIe-80GB
  cpu_cores: 96
  memory_bandwidth: 614 GB/s  # 16 channels of DDR5-4800
  socket_bandwidth: 32 GB/s
  pcie_generation: 5
  sockets:
    - {count: 2, gpus: 4}
  nics: 1  # equally near to every socket
  nic_gbps: 100
network: {kind: ethernet}
