# MI250X-64GB. Peaks are dense, with fp32 accumulation. One die, which is what PyTorch calls a
# device. Infinity Fabric stands in for NVLink, at half of the 350 GB/s of a package.
# Not confirmed by a source: peer-to-peer.
# Sources:
#   capacity, SMs: public GitHub log containing "AMD Instinct MI250X', ...total_memory=65520MB, multi_processor_count=110"
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/amd/all.json
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: MI250X-64GB
architecture: cdna2
typical_node: mi250x-node
memory: 63.98 GiB
memory_bandwidth: 1640 GB/s
sms: 110
tflops: {fp32: 23.9, fp16: 191.5, bf16: 191.5}
pcie_generation: 4
nvlink: {bandwidth: 175 GB/s, links: 7}
