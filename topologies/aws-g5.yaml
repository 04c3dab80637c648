# AWS g5.48xlarge with 8 A10G. Two EPYC NUMA nodes and no switch, as in AWS's NCCL topology file.
# The disk rates are assumed.
# Sources:
#   https://github.com/awsdocs/amazon-ec2-user-guide/blob/e3707c431483/doc_source/accelerated-computing-instances.md
version: 1
name: aws-g5
description: AWS g5.48xlarge with 8 A10G
node:
  gpu: A10G-24GB
  cpu_cores: 96
  host_memory: 768 GiB
  memory_bandwidth: 410 GB/s  # 16 channels of DDR4-3200
  socket_bandwidth: 32 GB/s
  pcie_generation: 4
  sockets:
    - {count: 2, gpus: 4, drives: 1}
  nics: 1  # equally near to every socket
  nic_gbps: 100
  nvme: {read: 5 GB/s, write: 2.5 GB/s, capacity: 7.6 TB}
network: {kind: ethernet}
