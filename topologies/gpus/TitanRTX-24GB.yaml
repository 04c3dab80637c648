# Turing with fp32 accumulation at the full rate. The figures are the maker's as commonly quoted,
# and were not checked against a data sheet.
version: 1
name: TitanRTX-24GB
architecture: turing
memory: 23.65 GiB
memory_bandwidth: 672 GB/s
sms: 72
tflops: {fp32: 16.3, fp16: 130.5}
pcie_generation: 3
pcie_p2p: false
nvlink: {bandwidth: 50 GB/s, links: 2, bridge: true}
