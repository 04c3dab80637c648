# H200-NVL-141GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: FP8, the link, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "NVIDIA H200 NVL. Num GPUs = 1. Max memory: 139.801 GB"
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   mem: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
version: 1
name: H200-NVL-141GB
architecture: hopper
memory: 139.80 GiB
memory_bandwidth: 4800 GB/s
sms: 132
tflops: {fp32: 60, tf32: 417.5, fp16: 835.5, bf16: 835.5, fp8: 1670.5}
pcie_generation: 5
nvlink: {bandwidth: 450 GB/s, links: 18, bridge: true}
