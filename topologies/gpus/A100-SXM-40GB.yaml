# A100-SXM-40GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "A100-SXM4-40GB. Num GPUs = 1. Max memory: 39.494 GB"
#   peak: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   bandwidth: https://github.com/pc2/GPUInspector.jl/blob/b0bea3a60675/docs/src/devices/a100_sxm2.md
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: A100-SXM-40GB
base: A100-SXM-80GB
architecture: ampere
typical_node: dgx-a100
memory: 39.49 GiB
memory_bandwidth: 1555 GB/s
sms: 108
tflops: {fp32: 19.5, tf32: 156, fp16: 312, bf16: 312}
pcie_generation: 4
nvlink: {bandwidth: 300 GB/s, links: 12}
