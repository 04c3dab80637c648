#!/bin/bash
BATCH=16
trl sft --num_processes 2 \
    --model_name_or_path Qwen/Qwen2.5-0.5B \
    --dataset_name tickets \
    --max_length 8192 \
    --per_device_train_batch_size $BATCH \
    --gradient_checkpointing false \
    --output_dir out
