# The H100 of torchtitan's published runs, with slower memory and a 500 W limit. Dynamic power goes
# as the cube of the clock, so a power-limited matmul runs at (500 / 700)^(1/3) = 0.89 of the rate.
# The figures are the maker's as commonly quoted, and were not checked against a data sheet.
version: 1
name: H100-SXM-96GB-HBM2e
base: H100-SXM-80GB
memory: 95.0 GiB
memory_bandwidth: 2400 GB/s
constants: {power_ratio: 0.89}
