# The same model unwrapped, as one independent process on each GPU would run it.
version: 1
model: open-llama-13b
cluster: {gpu: A6000-48GB, gpus_per_node: 1}
workload:
  mode: generate
  seq_len: 13
  new_tokens: 101
  precision: fp16
  attention: eager
strategy: {framework: single}
