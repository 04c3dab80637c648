# The V100 card with faster clocks and memory. The figures are the maker's as commonly quoted, and
# were not checked against a data sheet.
version: 1
name: V100S-PCIe-32GB
base: V100-PCIe-32GB
memory_bandwidth: 1134 GB/s
tflops: {fp32: 16.4, fp16: 130}
