# L20-48GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: capacity, FP8, peer-to-peer.
# Sources:
#   peak, measured: public GitHub files containing "119.5 TFLOPS"
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: L20-48GB
architecture: ada
memory: 44.53 GiB
memory_bandwidth: 864 GB/s
sms: 92
tflops: {fp32: 59.35, tf32: 59.8, fp16: 119.5, bf16: 119.5, fp8: 239}
pcie_generation: 4
