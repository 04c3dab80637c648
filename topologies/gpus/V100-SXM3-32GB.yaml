# The V100 of the DGX-2, at 350 W. The figures are the maker's as commonly quoted, and were not
# checked against a data sheet.
version: 1
name: V100-SXM3-32GB
base: V100-SXM2-32GB
typical_node: dgx-2
memory_bandwidth: 980 GB/s
tflops: {fp32: 16.4, fp16: 130}
