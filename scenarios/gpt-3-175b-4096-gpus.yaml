# GPT-3 175B on 512 DGX A100s: 8-way tensor, 8-way interleaved pipeline, 64-way data parallelism.
version: 1
model: gpt-3-175b
cluster: {machine: dgx-a100, world_size: 4096}
workload:
  micro_batch: 1
  global_batch: 1536
  seq_len: 2048
  attention: flash
  kernels: fused
  loss: fused
strategy:
  framework: megatron
  zero_stage: 1  # the distributed optimizer
  tp: 8
  sequence_parallel: true
  pp: 8
  pipeline_schedule: interleaved
  virtual_stages: 3
  options: {overlap_grad_reduce: true, overlap_param_gather: true}
