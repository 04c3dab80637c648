# RTX4090-24GB. Peaks are dense, with fp32 accumulation. Peer-to-peer needs a patched driver: set
# cluster.p2p to true for one.
# Sources:
#   capacity: https://github.com/ali-vilab/VGen/issues/104
#   peak, SMs: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   peer-to-peer: https://github.com/charlie0129/blog/blob/0eeda9314024/content/post/rtx4090-p2p-unlocked/index.md
version: 1
name: RTX4090-24GB
architecture: ada
memory: 23.64 GiB
memory_bandwidth: 1010 GB/s
sms: 128
tflops: {fp32: 82.6, tf32: 82.6, fp16: 165.2, bf16: 165.2, fp8: 330.3}
pcie_generation: 4
pcie_p2p: false
