# GB300-288GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: SMs, PCIe.
# Sources:
#   capacity: https://github.com/stas00/ml-engineering/blob/744d01e18b79/debug/pytorch.md
#   peak: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   bandwidth, link, PCIe: https://github.com/ai-dynamo/aiconfigurator/blob/095f58a51c4c/aic-core/src/aiconfigurator_core/systems/gb300.yaml
version: 1
name: GB300-288GB
architecture: blackwell
typical_node: gb200-nvl72
memory: 276.50 GiB
memory_bandwidth: 8000 GB/s
sms: 152
tflops: {fp32: 80, tf32: 1250, fp16: 2500, bf16: 2500, fp8: 5000}
pcie_generation: 5
host_link: 359 GB/s
nvlink: {bandwidth: 900 GB/s, links: 18}
