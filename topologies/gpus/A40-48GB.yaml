# A40-48GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "NVIDIA A40', major=...total_memory=45416MB"
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://www.ecer.com/corp/details-uuuedqa-p1bsay9-multi-display-setups-supported-by-48gb-gddr6-ecc-memory-nvidia-a40-gpu-and-vga-outputs.html
version: 1
name: A40-48GB
architecture: ampere-rtx
memory: 44.35 GiB
memory_bandwidth: 696 GB/s
sms: 84
tflops: {fp32: 37.4, tf32: 74.8, fp16: 149.7, bf16: 149.7}
pcie_generation: 4
nvlink: {bandwidth: 56.25 GB/s, links: 4, bridge: true}
