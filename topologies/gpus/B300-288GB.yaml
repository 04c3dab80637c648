# B300-288GB. Peaks are dense, with fp32 accumulation.
# Sources:
#   capacity: public GitHub logs containing "total capacity of 267.69 GiB"
#   peak, measured, mem: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   SMs: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/nvidia/all.json
#   link, PCIe: https://github.com/ai-dynamo/aiconfigurator/blob/095f58a51c4c/aic-core/src/aiconfigurator_core/systems/b300_sxm.yaml
version: 1
name: B300-288GB
architecture: blackwell
typical_node: hgx-b200
memory: 267.69 GiB
memory_bandwidth: 8000 GB/s
sms: 148
tflops: {fp32: 80, tf32: 1125, fp16: 2250, bf16: 2250, fp8: 4500}
pcie_generation: 6
nvlink: {bandwidth: 900 GB/s, links: 18}
