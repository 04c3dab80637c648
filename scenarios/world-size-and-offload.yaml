# How many 40 GB A100s does Llama-2-13B need under ZeRO-3, and what does offload buy and cost?
#   shardsim sweep scenarios/world-size-and-offload.yaml -o sweep.h5
#   shardsim plot sweep.h5 -o pictures
model: llama-2-13b
cluster: {machine: aws-p4d, world_size: 16}
workload:
  micro_batch: 2
  seq_len: 4096
  precision: bf16-mixed
  checkpointing: full
strategy: {framework: deepspeed, zero_stage: 3}
sweep:
  cluster.world_size: [1, 2, 4, 8, 16, 32, 64, 128]
  strategy.offload:
    - {}
    - {optimizer: cpu}
    - {optimizer: cpu, params: cpu}
    - {optimizer: nvme, params: cpu}
