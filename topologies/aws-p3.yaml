# AWS p3.16xlarge with 8 V100 16 GB. Two Xeon E5-2686 v4 and no local disk. The guest sees no
# switches; a DGX-1's are assumed.
# Sources:
#   https://github.com/awsdocs/amazon-ec2-user-guide/blob/e3707c431483/doc_source/accelerated-computing-instances.md
#   https://infoq.cn/article/j629I8X512fg8tuKd6ke
version: 1
name: aws-p3
description: AWS p3.16xlarge with 8 V100 16 GB
node:
  gpu: V100-SXM2-16GB
  cpu_cores: 32
  host_memory: 488 GiB
  memory_bandwidth: 136 GB/s  # 8 channels of DDR4-2133
  socket_bandwidth: 6 GB/s
  pcie_generation: 3
  sockets:
    - count: 2
      switches:
        - {count: 2, gpus: 2}
  nvlink:  # [gpu, gpu, links]: the hybrid cube mesh
    [[0, 1, 1], [0, 2, 1], [0, 3, 2], [1, 2, 2], [1, 3, 1], [2, 3, 2],
     [4, 5, 1], [4, 6, 1], [4, 7, 2], [5, 6, 2], [5, 7, 1], [6, 7, 2],
     [0, 4, 2], [1, 5, 2], [2, 6, 1], [3, 7, 1]]
  nics: 1  # equally near to every socket
  nic_gbps: 25
network: {kind: ethernet}
