# NVIDIA DGX-1 with 8 V100. Two Xeon E5-2698 v4. The rates of its SATA disks are assumed.
# Sources:
#   http://it.anandtech.com/Show/Index/12587
#   https://github.com/baidu-research/DeepBench/blob/da81ba782073/results/train/DeepBench_NV_V100.xlsx
#   https://forums.developer.nvidia.com/t/nvidia-dgx-1-the-fastest-deep-learning-system/148508
version: 1
name: dgx-1
description: NVIDIA DGX-1 with 8 V100
node:
  gpu: V100-SXM2-32GB
  cpu_cores: 40
  host_memory: 512 GiB
  memory_bandwidth: 136 GB/s  # 8 channels of DDR4-2133
  socket_bandwidth: 6 GB/s
  pcie_generation: 3
  sockets:
    - count: 2
      switches:
        - {count: 2, gpus: 2, nics: 1}
  nvlink:  # [gpu, gpu, links]: the hybrid cube mesh
    [[0, 1, 1], [0, 2, 1], [0, 3, 2], [1, 2, 2], [1, 3, 1], [2, 3, 2],
     [4, 5, 1], [4, 6, 1], [4, 7, 2], [5, 6, 2], [5, 7, 1], [6, 7, 2],
     [0, 4, 2], [1, 5, 2], [2, 6, 1], [3, 7, 1]]
  nic_gbps: 100
  nvme: {read: 2 GB/s, write: 1.8 GB/s, capacity: 7.68 TB}
network: {kind: infiniband}
