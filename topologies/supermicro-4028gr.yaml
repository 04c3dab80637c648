# Supermicro SYS-4028GR-TR with 8 PCIe cards. Two Xeon E5-2600 v4, dual root. The four switches are
# assumed; the cards, cores, memory and NIC are the buyer's choice.
# Sources:
#   https://www.servethehome.com/deeplearning11-10x-nvidia-gtx-1080-ti-single-root-deep-learning-server-part-1/
#   https://forums.developer.nvidia.com/t/nvidia-dgx-1-the-fastest-deep-learning-system/148508
version: 1
name: supermicro-4028gr
description: Supermicro SYS-4028GR-TR with 8 PCIe cards
node:
  gpu: GTX1080Ti-11GB
  cpu_cores: 28
  host_memory: 256 GiB
  memory_bandwidth: 154 GB/s  # 8 channels of DDR4-2400
  socket_bandwidth: 6 GB/s
  pcie_generation: 3
  sockets:
    - count: 2
      switches:
        - {count: 2, gpus: 2}
  nics: 1  # equally near to every socket
  nic_gbps: 10
network: {kind: ethernet}
