# It has no tensor cores, and PyTorch accumulates its fp16 matmuls at the fp32 rate. The figures are
# the maker's as commonly quoted, and were not checked against a data sheet.
version: 1
name: P100-PCIe-16GB
architecture: pascal
memory: 15.89 GiB
memory_bandwidth: 732 GB/s
sms: 56
tflops: {fp32: 9.3}
pcie_generation: 3
