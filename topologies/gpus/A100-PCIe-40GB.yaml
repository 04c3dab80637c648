# A100-PCIe-40GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: NVLink rate, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "NVIDIA A100-PCIE-40GB', major=...total_memory=40326MB"
#   peak: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: A100-PCIe-40GB
architecture: ampere
memory: 39.38 GiB
memory_bandwidth: 1560 GB/s
sms: 108
tflops: {fp32: 19.5, tf32: 156, fp16: 312, bf16: 312}
pcie_generation: 4
nvlink: {bandwidth: 300 GB/s, links: 12, bridge: true}
