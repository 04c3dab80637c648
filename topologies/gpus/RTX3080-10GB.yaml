# RTX3080-10GB. Peaks are dense, with fp32 accumulation. The 12 GB card prints the same name.
# Not confirmed by a source: capacity, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 3080', major=8, minor=6, total_memory=10240MB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX3080-10GB
architecture: ampere-rtx
memory: 9.78 GiB
memory_bandwidth: 760 GB/s
sms: 68
tflops: {fp32: 29.8, tf32: 29.8, fp16: 59.5, bf16: 59.5}
pcie_generation: 4
pcie_p2p: false
