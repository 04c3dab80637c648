# H100-NVL-94GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: fp8 peak, NVLink rate, peer-to-peer.
# Sources:
#   capacity: https://github.com/ali-vilab/VACE/issues/56
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: H100-NVL-94GB
architecture: hopper
memory: 93.00 GiB
memory_bandwidth: 3940 GB/s
sms: 132
tflops: {fp32: 60, tf32: 417.5, fp16: 835.5, bf16: 835.5, fp8: 1670.5}
pcie_generation: 5
nvlink: {bandwidth: 300 GB/s, links: 12, bridge: true}
