#!/bin/bash
#SBATCH -N 2 --gres=gpu:l4:4
#SBATCH --mem=200G
SHAPE=(
    --num-layers 16
    --hidden-size 2048
    --num-attention-heads 16
    --swiglu
    --position-embedding-type rope
    --untie-embeddings-and-output-weights
    --vocab-size 32000
)
srun torchrun --nnodes $SLURM_NNODES --nproc_per_node $SLURM_GPUS_ON_NODE pretrain_gpt.py "${SHAPE[@]}" \
    --seq-length 4096 --micro-batch-size 4 --global-batch-size $[8 * 16] --bf16
