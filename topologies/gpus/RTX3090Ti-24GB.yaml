# RTX3090Ti-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: the link, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "3090 Ti, compute capability 8.6, VMM: yes, VRAM: 24112 MiB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX3090Ti-24GB
architecture: ampere-rtx
memory: 23.55 GiB
memory_bandwidth: 1010 GB/s
sms: 84
tflops: {fp32: 40, tf32: 40, fp16: 80, bf16: 80}
pcie_generation: 4
pcie_p2p: false
nvlink: {bandwidth: 56.25 GB/s, links: 4, bridge: true}
