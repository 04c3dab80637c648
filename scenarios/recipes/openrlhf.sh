deepspeed --num_gpus 2 --module openrlhf.cli.train_dpo \
   --pretrain Qwen/Qwen2.5-0.5B-Instruct \
   --max_len 2048 \
   --micro_train_batch_size 4 \
   --train_batch_size 64 \
   --zero_stage 2 \
   --bf16 \
   --adam_offload \
   --save_path out
