# GRPO with vLLM on the training GPUs, where it takes 55% of each.
model: qwen2.5-7b
cluster: {machine: dgx-h100, world_size: 4}
software: {trainer: trl}
workload:
  objective: grpo
  micro_batch: 4
  grad_accum: 4
  seq_len: 2048
  checkpointing: full
  rollout: {prompt_len: 512, engine: vllm, gpu_memory_utilization: 0.55}
strategy: {framework: deepspeed, zero_stage: 3, load_dtype: bf16}
