# MI350X-288GB. Peaks are dense, with fp32 accumulation. CDNA 4 takes the constants of CDNA 3.
# Not confirmed by a source: capacity, fp32, FP8.
# Sources:
#   peak: https://github.com/AMD-AGI/Primus/blob/fd1eeabbad15/primus/backends/torchtitan/patches/peak_flops_patches.py
#   mem: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/amd/all.json
#   link: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: MI350X-288GB
architecture: cdna3
typical_node: mi300x-node
memory: 287.98 GiB
memory_bandwidth: 8000 GB/s
sms: 256
tflops: {fp32: 144.2, fp16: 2300, bf16: 2300, fp8: 4600}
pcie_generation: 5
nvlink: {bandwidth: 535.5 GB/s, links: 7}
