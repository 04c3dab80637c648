### model
model_name_or_path: Qwen/Qwen2.5-7B-Instruct

### method
stage: sft
finetuning_type: lora
lora_rank: 16

### data
dataset: support_tickets
template: qwen
cutoff_len: 8192  # The longest threads.

### train
output_dir: saves/tickets
per_device_train_batch_size: 1
gradient_accumulation_steps: 8
learning_rate: 1.0e-4
bf16: true
