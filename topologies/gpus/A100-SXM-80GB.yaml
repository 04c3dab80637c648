# A100-SXM-80GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub log containing "A100-SXM4-80GB. Num GPUs = 1. Max memory: 79.151 GB" https://github.com/levihsu/OOTDiffusion/issues/235
#   peak: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   bandwidth: https://github.com/ai-dynamo/aiconfigurator/blob/095f58a51c4c/aic-core/src/aiconfigurator_core/systems/a100_sxm.yaml
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: A100-SXM-80GB
architecture: ampere
typical_node: dgx-a100
memory: 79.15 GiB
memory_bandwidth: 2039 GB/s
sms: 108
tflops: {fp32: 19.5, tf32: 156, fp16: 312, bf16: 312}
pcie_generation: 4
nvlink: {bandwidth: 300 GB/s, links: 12}
