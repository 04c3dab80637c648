# Llama-3.1-405B on 2,048 DGX H100s: 8-way tensor, 16-way pipeline, 128-way data parallelism, 16M
# tokens a step. Its 126 layers do not divide by 16, so the stages are uneven.
version: 1
model: llama-3.1-405b
cluster: {machine: dgx-h100, world_size: 16384}
workload:
  micro_batch: 1
  global_batch: 2048
  seq_len: 8192
  attention: flash
  checkpointing: {every: 2}
  kernels: fused
  loss: fused
strategy:
  framework: megatron
  zero_stage: 1  # the distributed optimizer
  tp: 8
  sequence_parallel: true
  pp: 16
  pipeline_schedule: interleaved
  virtual_stages: 4
  options: {overlap_grad_reduce: true, overlap_param_gather: true, tp_comm_overlap: true}
