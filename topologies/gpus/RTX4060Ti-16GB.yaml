# RTX4060Ti-16GB. Peaks are dense, with fp32 accumulation. It has 8 PCIe lanes. The 8 GB card prints
# the same name.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "RTX 4060 Ti. Num GPUs = 1. Max memory: 15.572 GB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: RTX4060Ti-16GB
architecture: ada
memory: 15.57 GiB
memory_bandwidth: 288 GB/s
sms: 34
tflops: {fp32: 22.06, tf32: 22.1, fp16: 44.1, bf16: 44.1, fp8: 88.3}
pcie_generation: 4
pcie_p2p: false
host_link: 12.5 GB/s
