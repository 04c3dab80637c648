# B200-180GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity, SMs: public GitHub log containing "NVIDIA B200', major=...total_memory=182631MB"
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: B200-180GB
architecture: blackwell
typical_node: hgx-b200
memory: 178.35 GiB
memory_bandwidth: 8000 GB/s
sms: 148
tflops: {fp32: 80, tf32: 1125, fp16: 2250, bf16: 2250, fp8: 4500}
pcie_generation: 5
nvlink: {bandwidth: 900 GB/s, links: 18}
