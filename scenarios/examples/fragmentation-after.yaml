# The same job with small buckets and look-ahead, and segments that grow in place.
version: 1
model: gemma-2-2b
cluster: {gpu: L4-24GB, gpus_per_node: 8, intra_node: pcie}
workload:
  micro_batch: 1
  seq_len: {min: 32, max: 512, seed: 1}
  steps: 40
  precision: fp32
  attention: eager
  eval: {micro_batch: 1, samples: 64}
strategy:
  framework: deepspeed
  zero_stage: 3
  offload: {params: cpu, optimizer: cpu}
  init: full
  options:
    reduce_bucket_size: 5e6
    stage3_max_live_parameters: 1e8
    stage3_max_reuse_distance: 0
allocator: {expandable_segments: true}
