# A5000-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: NVLink rate, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "NVIDIA RTX A5000', major=...total_memory=24138MB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: A5000-24GB
architecture: ampere-rtx
memory: 23.57 GiB
memory_bandwidth: 768 GB/s
sms: 64
tflops: {fp32: 27.8, tf32: 55.5, fp16: 111.1, bf16: 111.1}
pcie_generation: 4
nvlink: {bandwidth: 56.25 GB/s, links: 4, bridge: true}
