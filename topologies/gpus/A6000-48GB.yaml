# A6000-48GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "NVIDIA RTX A6000', major=...total_memory=48676MB"
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://staging.pnypartners.com/?p=12836
#   peer-to-peer: https://github.com/NVIDIA/nvbandwidth/issues/50
version: 1
name: A6000-48GB
architecture: ampere-rtx
memory: 47.54 GiB
memory_bandwidth: 768 GB/s
sms: 84
tflops: {fp32: 38.7, tf32: 77.4, fp16: 154.8, bf16: 154.8}
pcie_generation: 4
nvlink: {bandwidth: 56 GB/s, links: 4, bridge: true}
