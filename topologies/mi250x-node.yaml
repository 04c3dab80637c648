# Four MI250X packages with 8 devices. A typical build of its time, not a product: every figure is
# assumed. The irregular Infinity Fabric is taken as an even mesh.
version: 1
name: mi250x-node
description: Four MI250X packages with 8 devices
node:
  gpu: MI250X-64GB
  cpu_cores: 64
  host_memory: 512 GB
  memory_bandwidth: 205 GB/s  # 8 channels of DDR4-3200
  pcie_generation: 4
  sockets:
    - switches:
        - {count: 4, gpus: 2, nics: 1}
  nvlink: mesh
  nic_gbps: 200
network: {kind: slingshot}
