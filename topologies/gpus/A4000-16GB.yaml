# A4000-16GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "CUDA:0 (NVIDIA RTX A4000, 16117MiB)"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: A4000-16GB
architecture: ampere-rtx
memory: 15.74 GiB
memory_bandwidth: 448 GB/s
sms: 48
tflops: {fp32: 19.17, tf32: 38.3, fp16: 76.7, bf16: 76.7}
pcie_generation: 4
