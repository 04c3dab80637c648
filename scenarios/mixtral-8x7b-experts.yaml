# Mixtral 8x7B on eight DGX H100s: each GPU of a node holds one expert, in a pipeline of four stages.
version: 1
model: mixtral-8x7b
cluster: {machine: dgx-h100, nodes: 8}
workload:
  micro_batch: 1
  global_batch: 256
  seq_len: 4096
  attention: flash
  kernels: fused
  loss: fused
  routing_imbalance: 1.2  # the busiest expert gets 20% more tokens than the mean
strategy:
  framework: megatron
  zero_stage: 1
  ep: 8
  pp: 4
