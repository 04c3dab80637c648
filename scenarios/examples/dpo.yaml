# Full DPO of an 8B model under ZeRO-2, which shards neither the weights nor the reference.
model: llama-3.1-8b
cluster: L40S-48GB
software: {trainer: trl, date: 2025-10}
workload: {objective: dpo, micro_batch: 2, seq_len: 2048, checkpointing: full}
strategy: {framework: deepspeed, zero_stage: 2, load_dtype: bf16}
