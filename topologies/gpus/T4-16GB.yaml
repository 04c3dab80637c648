# T4-16GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: https://github.com/hpcaitech/Open-Sora/issues/697
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: T4-16GB
architecture: turing
memory: 14.75 GiB
memory_bandwidth: 320 GB/s
sms: 40
tflops: {fp32: 8.1, fp16: 65}
pcie_generation: 3
