# L40-48GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "(NVIDIA L40, 45,468 MiB)"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: L40-48GB
architecture: ada
memory: 44.40 GiB
memory_bandwidth: 864 GB/s
sms: 142
tflops: {fp32: 90.5, tf32: 90.5, fp16: 181, bf16: 181, fp8: 362}
pcie_generation: 4
