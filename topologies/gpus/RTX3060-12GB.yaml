# RTX3060-12GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 3060. Num GPUs = 1. Max memory: 11.747 GB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX3060-12GB
architecture: ampere-rtx
memory: 11.75 GiB
memory_bandwidth: 360 GB/s
sms: 28
tflops: {fp32: 12.74, tf32: 12.7, fp16: 25.5, bf16: 25.5}
pcie_generation: 4
pcie_p2p: false
