# Inference under DDP, whose constructor allocates gradient buckets that are never used.
version: 1
model: open-llama-13b
cluster: {gpu: A6000-48GB, gpus_per_node: 4}
workload:
  mode: generate
  seq_len: 13
  new_tokens: 101
  precision: fp16
  attention: eager
strategy: {framework: ddp}
