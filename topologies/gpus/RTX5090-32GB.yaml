# RTX5090-32GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "RTX 5090. Num GPUs = 1. Max memory: 31.357 GB"
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   peer-to-peer: https://github.com/tinygrad/open-gpu-kernel-modules/issues/29
version: 1
name: RTX5090-32GB
architecture: blackwell-rtx
memory: 31.36 GiB
memory_bandwidth: 1790 GB/s
sms: 170
tflops: {fp32: 104.8, tf32: 104.8, fp16: 209.5, bf16: 209.5, fp8: 419}
pcie_generation: 5
pcie_p2p: false
