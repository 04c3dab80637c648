# A second GPU halves the resting tensors, and adds NCCL buffers that are far larger.
version: 1
model: mnist
cluster: {gpu: V100-SXM2-16GB, gpus_per_node: 2}
workload: {micro_batch: 64, precision: fp32, optimizer: adadelta}
strategy: {framework: fsdp1, wrap: none}
