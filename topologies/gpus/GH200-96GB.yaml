# GH200-96GB. Peaks are dense, with fp32 accumulation. The host link is NVLink-C2C, as measured in
# https://github.com/NVIDIA/nvbandwidth/issues/23.
# Not confirmed by a source: capacity, SM count, PCIe generation, peer-to-peer.
# Sources:
#   peak, bandwidth: https://github.com/stas00/ml-engineering/blob/744d01e18b79/compute/accelerator/README.md
#   NVLink: https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md
version: 1
name: GH200-96GB
architecture: hopper
typical_node: gh200-quad
memory: 94.50 GiB
memory_bandwidth: 4000 GB/s
sms: 132
tflops: {fp32: 67, tf32: 494.5, fp16: 989, bf16: 989, fp8: 1979}
pcie_generation: 5
host_link: 346 GB/s
nvlink: {bandwidth: 450 GB/s, links: 18}
