# One GPU of a GB200 superchip: a B200 at a higher power limit, on NVLink-C2C. The host link is that
# measured on a GB300 in
# https://github.com/stas00/ml-engineering/blob/744d01e18b79/network/README.md. The figures are the
# maker's as commonly quoted, and were not checked against a data sheet.
version: 1
name: GB200-186GB
base: B200-180GB
typical_node: gb200-nvl72
memory: 184.0 GiB
sms: 152
tflops: {fp32: 80, tf32: 1250, fp16: 2500, bf16: 2500, fp8: 5000}
host_link: 359 GB/s
