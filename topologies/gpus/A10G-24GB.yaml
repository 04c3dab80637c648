# A10G-24GB. Peaks are dense, with fp32 accumulation. Not an A10, which has 72 SMs and 125 TFLOP/s.
# Not confirmed by a source: fp32 peak, tf32 peak, fp16 peak, bf16 peak, peer-to-peer.
# Sources:
#   capacity, SMs: public GitHub log containing "NVIDIA A10G', major=...total_memory=22587MB"
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: A10G-24GB
architecture: ampere-rtx
typical_node: aws-g5
memory: 22.06 GiB
memory_bandwidth: 600 GB/s
sms: 80
tflops: {fp32: 35, tf32: 35, fp16: 70, bf16: 70}
pcie_generation: 4
pcie_p2p: false
