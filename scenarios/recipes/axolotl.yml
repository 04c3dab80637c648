base_model: meta-llama/Llama-3.2-3B
datasets:
  - path: tickets.jsonl
    type: alpaca
adapter: lora
lora_r: 32
lora_target_linear: true
sequence_len: 4096
sample_packing: true
micro_batch_size: 4
gradient_accumulation_steps: 2
optimizer: adamw_bnb_8bit
gradient_checkpointing: true
special_tokens:
  pad_token: <|end_of_text|>
