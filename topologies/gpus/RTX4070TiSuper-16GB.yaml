# A smaller Ada GeForce. The figures are the maker's as commonly quoted, and were not checked
# against a data sheet.
version: 1
name: RTX4070TiSuper-16GB
base: RTX4090-24GB
memory: 15.6 GiB
memory_bandwidth: 672 GB/s
sms: 66
tflops: {fp32: 44.1, tf32: 44.1, fp16: 88.2, bf16: 88.2, fp8: 176.4}
