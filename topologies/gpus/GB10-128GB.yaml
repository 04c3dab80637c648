# GB10-128GB. Peaks are dense, with fp32 accumulation. Its memory is shared with the host, which is
# not modelled: count host RAM against it too. The peaks are estimates.
# Not confirmed by a source: TF32, fp16, bf16, FP8, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "NVIDIA GB10. Num GPUs = 1. Max memory: 121.628 GB"
#   peak: https://github.com/IST-DASLab/llmq/blob/b77d969164ac/src/utilities/sol.cpp https://github.com/karpathy/autoresearch/pull/207
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: GB10-128GB
architecture: blackwell-rtx
memory: 121.63 GiB
memory_bandwidth: 273 GB/s
sms: 48
tflops: {fp32: 29.7, tf32: 59.4, fp16: 118.8, bf16: 118.8, fp8: 237.7}
pcie_generation: 5
pcie_p2p: false
warning: its memory is also the host's RAM, which is not modelled; add the two peaks
