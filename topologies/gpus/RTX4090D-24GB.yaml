# RTX4090D-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: capacity, TF32, fp16, bf16, FP8, peer-to-peer.
# Sources:
#   4090 peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX4090D-24GB
architecture: ada
memory: 23.64 GiB
memory_bandwidth: 1010 GB/s
sms: 114
tflops: {fp32: 73.5, tf32: 73.5, fp16: 147.1, bf16: 147.1, fp8: 294.2}
pcie_generation: 4
pcie_p2p: false
