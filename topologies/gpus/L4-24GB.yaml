# L4-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "NVIDIA L4. Num GPUs = 1. Max memory: 22.034 GB"
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: L4-24GB
architecture: ada
typical_node: gcp-g2
memory: 22.03 GiB
memory_bandwidth: 300 GB/s
sms: 58
tflops: {fp32: 30.3, tf32: 60, fp16: 121, bf16: 121, fp8: 242}
pcie_generation: 4
constants: {cache_mib: 48}
