# The V100 as a 250 W card. The figures are the maker's as commonly quoted, and were not checked
# against a data sheet.
version: 1
name: V100-PCIe-32GB
architecture: volta
memory: 31.74 GiB
memory_bandwidth: 898 GB/s
sms: 80
tflops: {fp32: 14.1, fp16: 112}
pcie_generation: 3
