# A10-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "CUDA:0 (NVIDIA A10, 22513MiB)"
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: A10-24GB
architecture: ampere-rtx
memory: 21.99 GiB
memory_bandwidth: 600 GB/s
sms: 72
tflops: {fp32: 31.2, tf32: 62.5, fp16: 125, bf16: 125}
pcie_generation: 4
