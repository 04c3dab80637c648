# The RTX PRO 6000 Blackwell. The figures are the maker's as commonly quoted, and were not checked
# against a data sheet.
version: 1
name: RTXPRO6000-96GB
architecture: blackwell-rtx
memory: 95.0 GiB
memory_bandwidth: 1792 GB/s
sms: 188
tflops: {fp32: 125, tf32: 252, fp16: 504, bf16: 504, fp8: 1008}
pcie_generation: 5
