# RTX4070-12GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 4070, compute capability 8.9, VMM: yes, VRAM: 11873 MiB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX4070-12GB
architecture: ada
memory: 11.59 GiB
memory_bandwidth: 504 GB/s
sms: 46
tflops: {fp32: 29.15, tf32: 29.1, fp16: 58.3, bf16: 58.3, fp8: 116.6}
pcie_generation: 4
pcie_p2p: false
