# A network so small that the CUDA context outweighs it.
version: 1
model: mnist
cluster: {gpu: V100-SXM2-16GB, gpus_per_node: 1}
workload: {micro_batch: 64, precision: fp32, optimizer: adadelta}
strategy: {framework: single}
