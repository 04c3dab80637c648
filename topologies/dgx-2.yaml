# NVIDIA DGX-2 with 16 V100. Two Xeon 8168. The two levels of switches and the disk rates are
# assumed.
# Sources:
#   http://it.anandtech.com/Show/Index/12587
#   https://pcper.com/2018/03/nvidia-announces-dgx-2-with-16-gv100s-8-100gb-nics/
#   https://github.com/Elvin-Ma/ai_papers/blob/75574b0e2262/zero/images/zero-offload-table2.jpg
version: 1
name: dgx-2
description: NVIDIA DGX-2 with 16 V100
node:
  gpu: V100-SXM3-32GB
  cpu_cores: 48
  host_memory: 1536 GiB
  memory_bandwidth: 256 GB/s  # 12 channels of DDR4-2666
  socket_bandwidth: 10 GB/s
  pcie_generation: 3
  sockets:
    - count: 2
      switches:
        - count: 2
          drives: 2
          switches:
            - {count: 2, gpus: 2, nics: 1}
  nvlink: switch
  nic_gbps: 100
  nvme: {read: 25 GB/s, write: 16 GB/s, capacity: 30 TB}
network: {kind: infiniband}
