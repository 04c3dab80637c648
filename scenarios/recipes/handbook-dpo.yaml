model_name_or_path: Qwen/Qwen2.5-0.5B-Instruct
torch_dtype: bfloat16
dataset_mixer:
  tickets_ranked: 1.0
beta: 0.05
max_length: 4096
per_device_train_batch_size: 32
