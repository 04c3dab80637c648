# MI325X-256GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "AMD MI325X × 8 (255.98 GiB HBM each)"
#   peak, measured, mem: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/amd/all.json
#   link: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: MI325X-256GB
architecture: cdna3
typical_node: mi300x-node
memory: 255.98 GiB
memory_bandwidth: 6000 GB/s
sms: 304
tflops: {fp32: 163.4, tf32: 653.7, fp16: 1307, bf16: 1307, fp8: 2610}
pcie_generation: 5
nvlink: {bandwidth: 448 GB/s, links: 7}
