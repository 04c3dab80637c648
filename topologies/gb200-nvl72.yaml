# One tray of a GB200 NVL72 rack with 4 GB200. Two Grace CPUs; 18 trays share their NVSwitches. The
# NIC rate, the memory and the disk rates are assumed.
# Sources:
#   https://raw.githubusercontent.com/mlcommons/inference_results_v6.1/main/closed/Crusoe/systems/GB200-NVL72_GB200-186GB_aarch64x16_Dynamo.json
#   https://github.com/coreweave/nccl-tests/blob/cb86553328f8/README.md
version: 1
name: gb200-nvl72
description: One tray of a GB200 NVL72 rack with 4 GB200
node:
  gpu: GB200-186GB
  cpu_cores: 144
  host_memory: 960 GB
  memory_bandwidth: 1024 GB/s  # LPDDR5X
  socket_bandwidth: 100 GB/s
  pcie_generation: 5
  sockets:
    - {count: 2, gpus: 2, nics: 2, drives: 2}
  nvlink: switch
  nic_gbps: 400
  nvme: {read: 27 GB/s, write: 11 GB/s}
network: {kind: infiniband, nvlink_domain: 18}
