# RTX5070Ti-16GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 5070 Ti, compute capability 12.0, VMM: yes, VRAM: 15842 MiB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX5070Ti-16GB
architecture: blackwell-rtx
memory: 15.47 GiB
memory_bandwidth: 896 GB/s
sms: 70
tflops: {fp32: 43.9, tf32: 43.9, fp16: 87.9, bf16: 87.9, fp8: 175.8}
pcie_generation: 5
pcie_p2p: false
