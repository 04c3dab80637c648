# L40S-48GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: https://github.com/Wan-Video/Wan2.1/issues/205
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: L40S-48GB
architecture: ada
memory: 44.53 GiB
memory_bandwidth: 864 GB/s
sms: 142
tflops: {fp32: 91.6, tf32: 183, fp16: 362, bf16: 362, fp8: 733}
pcie_generation: 4
constants: {cache_mib: 96}
