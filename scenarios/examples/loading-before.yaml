# The script moves the fp32 model to each GPU before DeepSpeed can shard it.
version: 1
model: llama-2-7b
cluster: {gpu: V100-SXM2-16GB, gpus_per_node: 2}
workload:
  mode: generate
  micro_batch: 2
  seq_len: 8
  new_tokens: 12
  precision: fp16-mixed
  attention: eager
strategy:
  framework: deepspeed
  zero_stage: 3
  offload: {params: cpu}
  load_dtype: fp32
  init: device
