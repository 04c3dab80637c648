# V100-SXM2-32GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: https://github.com/liucongg/ChatGLM-Finetuning/issues/73 https://github.com/nv-tlabs/GET3D/issues/114
#   peak: https://github.com/Lightning-AI/pytorch-lightning/blob/7f0c3436cd3f/src/lightning/fabric/utilities/throughput.py
#   SMs, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
#   peer-to-peer: https://github.com/pc2/GPUInspector.jl/blob/b0bea3a60675/docs/src/devices/v100_sxm2.md
version: 1
name: V100-SXM2-32GB
architecture: volta
typical_node: dgx-1
memory: 31.74 GiB
memory_bandwidth: 898 GB/s
sms: 80
tflops: {fp32: 15.7, fp16: 125}
pcie_generation: 3
nvlink: {bandwidth: 150 GB/s, links: 6}
