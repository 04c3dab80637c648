# AWS p4d.24xlarge with 8 A100 40 GB. Two Xeons, whose PCIe 3 halves the GPUs' host links. The
# switches are those of AWS's NCCL topology file. The disk rates are assumed.
# Sources:
#   https://github.com/awsdocs/amazon-ec2-user-guide/blob/e3707c431483/doc_source/accelerated-computing-instances.md
version: 1
name: aws-p4d
description: AWS p4d.24xlarge with 8 A100 40 GB
node:
  gpu: A100-SXM-40GB
  cpu_cores: 48
  host_memory: 1152 GiB
  memory_bandwidth: 282 GB/s  # 12 channels of DDR4-2933
  socket_bandwidth: 10 GB/s
  pcie_generation: 3
  sockets:
    - count: 2
      switches:
        - {count: 2, gpus: 2, nics: 1, drives: 2}
  nvlink: switch
  nic_gbps: 100
  nvme: {read: 16 GB/s, write: 8 GB/s, capacity: 8 TB}
network: {kind: efa}
