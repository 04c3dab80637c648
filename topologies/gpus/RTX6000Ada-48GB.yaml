# The L40S's chip in a 300 W workstation card: (300 / 350)^(1/3) = 0.95 of its power-limited clock.
# The figures are the maker's as commonly quoted, and were not checked against a data sheet.
version: 1
name: RTX6000Ada-48GB
base: L40S-48GB
memory: 47.5 GiB
memory_bandwidth: 960 GB/s
tflops: {fp32: 91.1, tf32: 182, fp16: 364, bf16: 364, fp8: 728}
constants: {power_ratio: 0.95, cache_mib: 96}
