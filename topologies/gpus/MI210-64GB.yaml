# MI210-64GB. Peaks are dense, with fp32 accumulation.
# Not confirmed by a source: capacity, bf16, the link, peer-to-peer.
# Sources:
#   specs: https://github.com/reox007/RightNow-GPU-Database/blob/77fae385d42a/data/amd/all.json
version: 1
name: MI210-64GB
architecture: cdna2
memory: 63.98 GiB
memory_bandwidth: 1640 GB/s
sms: 104
tflops: {fp32: 22.6, fp16: 181, bf16: 181}
pcie_generation: 4
nvlink: {bandwidth: 150 GB/s, links: 3, bridge: true}
