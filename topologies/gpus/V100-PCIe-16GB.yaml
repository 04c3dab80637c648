# V100-PCIe-16GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "Tesla V100-PCIE-16GB', major=7, minor=0, total_memory=16160MB"
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: V100-PCIe-16GB
architecture: volta
memory: 15.78 GiB
memory_bandwidth: 897 GB/s
sms: 80
tflops: {fp32: 14, fp16: 112}
pcie_generation: 3
