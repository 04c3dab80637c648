# H100-PCIe-80GB. Peaks are dense, with fp32 accumulation. The capacity is that of the SXM part.
# Not confirmed by a source: capacity, NVLink rate, peer-to-peer.
# Sources:
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: H100-PCIe-80GB
architecture: hopper
memory: 79.11 GiB
memory_bandwidth: 2000 GB/s
sms: 114
tflops: {fp32: 51, tf32: 378, fp16: 756, bf16: 756, fp8: 1513}
pcie_generation: 5
nvlink: {bandwidth: 300 GB/s, links: 12, bridge: true}
