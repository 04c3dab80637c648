# Google Cloud g2-standard-96 with 8 L4. From third-party copies of Google's machine table. The two
# Cascade Lake sockets, PCIe 3 and the layout are assumed.
version: 1
name: gcp-g2
description: Google Cloud g2-standard-96 with 8 L4
node:
  gpu: L4-24GB
  cpu_cores: 48
  host_memory: 384 GB
  memory_bandwidth: 282 GB/s  # 12 channels of DDR4-2933
  socket_bandwidth: 10 GB/s
  pcie_generation: 3
  sockets:
    - count: 2
      switches:
        - {count: 2, gpus: 2}
  nics: 1  # equally near to every socket
  nic_gbps: 100
network: {kind: ethernet}
