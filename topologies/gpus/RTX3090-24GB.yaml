# RTX3090-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: NVLink rate.
# Sources:
#   capacity: public GitHub log containing "GeForce RTX 3090', major=...total_memory=24268MB"
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   peer-to-peer: https://github.com/huggingface/accelerate/issues/2328 https://github.com/NVIDIA/nccl/issues/1127
version: 1
name: RTX3090-24GB
architecture: ampere-rtx
memory: 23.70 GiB
memory_bandwidth: 936 GB/s
sms: 82
tflops: {fp32: 35.6, tf32: 35.6, fp16: 71, bf16: 71}
pcie_generation: 4
pcie_p2p: false
nvlink: {bandwidth: 56.25 GB/s, links: 4, bridge: true}
