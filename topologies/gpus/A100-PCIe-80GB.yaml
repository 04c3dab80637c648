# A100-PCIe-80GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "NVIDIA A100 80GB PCIe, 81038MiB"
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://github.com/JingchaoZhang/JingchaoZhang.github.io/blob/13ee2f273936/_posts/2023-07-14-Azure%20NCCL%20Test%20on%20NCv4.md
version: 1
name: A100-PCIe-80GB
architecture: ampere
memory: 79.14 GiB
memory_bandwidth: 1940 GB/s
sms: 108
tflops: {fp32: 19.5, tf32: 156, fp16: 312, bf16: 312}
pcie_generation: 4
nvlink: {bandwidth: 300 GB/s, links: 12, bridge: true}
