# V100-SXM2-16GB. Peaks are dense, with fp32 accumulation. The memory bandwidth is that of the 32 GB
# part.
# Not confirmed by a source: memory bandwidth.
# Sources:
#   capacity: https://github.com/kchengiva/Shift-GCN/issues/34 https://github.com/pytorch/pytorch/issues/16036
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: V100-SXM2-16GB
base: V100-SXM2-32GB
architecture: volta
typical_node: dgx-1
memory: 15.78 GiB
memory_bandwidth: 898 GB/s
sms: 80
tflops: {fp32: 15.7, fp16: 125}
pcie_generation: 3
nvlink: {bandwidth: 150 GB/s, links: 6}
