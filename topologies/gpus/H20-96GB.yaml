# A Hopper part with a sixth of the H100's tensor rate. It is not held back by power, and softmax
# costs it little beside its slow matmuls, so its efficiencies are assumed higher than its
# architecture's. The figures are the maker's as commonly quoted, and were not checked against a
# data sheet.
version: 1
name: H20-96GB
architecture: hopper
typical_node: dgx-h100
memory: 95.0 GiB
memory_bandwidth: 4000 GB/s
sms: 78
tflops: {fp32: 44, tf32: 74, fp16: 148, bf16: 148, fp8: 296}
pcie_generation: 5
nvlink: {bandwidth: 450 GB/s, links: 18}
constants: {matmul_efficiency: 0.93, attention_efficiency: 0.7, softmax_depth: 8,
            tuned_attention_ratio: 1.25, tuned_attention_backward_ratio: 1.25}
