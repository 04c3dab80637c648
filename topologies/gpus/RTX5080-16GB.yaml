# RTX5080-16GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 5080, compute capability 12.0, VMM: yes, VRAM: 15880 MiB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX5080-16GB
architecture: blackwell-rtx
memory: 15.51 GiB
memory_bandwidth: 960 GB/s
sms: 84
tflops: {fp32: 56.3, tf32: 56.3, fp16: 112.6, bf16: 112.6, fp8: 225.1}
pcie_generation: 5
pcie_p2p: false
