# RTX4080-16GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 4080', major=8, minor=9, total_memory=16049MB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX4080-16GB
architecture: ada
memory: 15.67 GiB
memory_bandwidth: 717 GB/s
sms: 76
tflops: {fp32: 48.7, tf32: 48.7, fp16: 97.5, bf16: 97.5, fp8: 194.9}
pcie_generation: 4
pcie_p2p: false
