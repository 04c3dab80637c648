checkpoint_dir: checkpoints/meta-llama/Llama-3.2-3B
precision: bf16-true
devices: 1
lora_r: 16
lora_mlp: true
train:
  global_batch_size: 16
  micro_batch_size: 8
  max_seq_length: 1024
