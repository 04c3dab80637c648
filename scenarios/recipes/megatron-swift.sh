NPROC_PER_NODE=4 \
megatron sft \
    --model Qwen/Qwen2.5-1.5B \
    --tensor_model_parallel_size 2 \
    --micro_batch_size 8 \
    --global_batch_size 32 \
    --max_length 4096
