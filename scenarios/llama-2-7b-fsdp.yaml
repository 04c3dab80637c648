# Full fine-tuning of Llama-2-7B under FSDP2 on one DGX A100.
version: 1
model: llama-2-7b
cluster: {machine: dgx-a100, nodes: 1}
workload:
  micro_batch: 1
  seq_len: 4096
  precision: bf16-mixed
strategy: {framework: fsdp2}
