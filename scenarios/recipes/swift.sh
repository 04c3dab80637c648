n=2
NPROC_PER_NODE=$n swift sft --model Qwen/Qwen2.5-3B-Instruct --model_name helper \
  --train_type full --torch_dtype bfloat16 --max_length 2048 \
  --per_device_train_batch_size 1 --gradient_accumulation_steps $(expr 16 / $n) --deepspeed zero2
