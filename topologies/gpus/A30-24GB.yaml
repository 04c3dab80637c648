# A30-24GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: TF32, the link, peer-to-peer.
# Sources:
#   capacity: public GitHub log containing "CUDA:0 (NVIDIA A30, 24164MiB)"
#   peak: https://github.com/ai-dynamo/aiconfigurator/blob/095f58a51c4c/aic-core/src/aiconfigurator_core/systems/a30.yaml
#   SMs, fp32, bandwidth, PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
version: 1
name: A30-24GB
architecture: ampere
memory: 23.60 GiB
memory_bandwidth: 933 GB/s
sms: 56
tflops: {fp32: 10.3, tf32: 82, fp16: 165, bf16: 165}
pcie_generation: 4
nvlink: {bandwidth: 100 GB/s, links: 4, bridge: true}
