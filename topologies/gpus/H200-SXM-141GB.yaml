# H200-SXM-141GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "NVIDIA H200', major=...total_memory=143156MB"
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: H200-SXM-141GB
base: H100-SXM-80GB
architecture: hopper
typical_node: dgx-h200
memory: 139.80 GiB
memory_bandwidth: 4800 GB/s
sms: 132
tflops: {fp32: 67, tf32: 494.5, fp16: 989, bf16: 989, fp8: 1979}
pcie_generation: 5
nvlink: {bandwidth: 450 GB/s, links: 18}
