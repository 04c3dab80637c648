# MI300X-192GB. Peaks are dense, with fp32 accumulation. Infinity Fabric stands in for NVLink: one
# link of 64 GB/s to each peer.
# Sources:
#   capacity, SMs: public GitHub log containing "AMD Instinct MI300X', ...total_memory=196592MB, multi_processor_count=304"
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   PCIe: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/amd/all.json
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: MI300X-192GB
architecture: cdna3
typical_node: mi300x-node
memory: 191.98 GiB
memory_bandwidth: 5300 GB/s
sms: 304
tflops: {fp32: 163.4, tf32: 653.7, fp16: 1307, bf16: 1307, fp8: 2610}
pcie_generation: 5
nvlink: {bandwidth: 448 GB/s, links: 7}
