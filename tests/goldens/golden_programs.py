"""The scenarios whose lowered programs are kept under programs/."""

# Two units that are wrapped and sharded, and a head that belongs to the root.
NETWORK = {
    "input": {"shape": [64]},
    "blocks": {
        "unit": {"layers": [{"name": "fc", "type": "linear", "features": 64, "bias": False}]}
    },
    "layers": [
        {"name": "layers", "type": "unit", "repeat": 2},
        {"name": "head", "type": "linear", "features": 16, "bias": False},
    ],
    "loss": "mse",
}
# Tensor parallelism and generation need a transformer.
LLAMA = {
    "model_type": "llama",
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
    "vocab_size": 256,
}
TRANSFORMER = {"kernels": "fused", "precision": "bf16", "seq_len": 16}
CPU = {"params": "cpu", "optimizer": "cpu"}
NVME = {"params": "nvme", "optimizer": "nvme"}
SAVE = {"save": {"optimizer": True}}


def job(framework, *, model=NETWORK, gpus=2, workload=None, **strategy):
    return {
        "model": model,
        "cluster": {"machine": "dgx-a100", "world_size": gpus},
        "workload": workload or {},
        "strategy": {"framework": framework, **strategy},
    }


def zero(stage, *, options=None, **rest):
    """Stage 3 would keep such small parameters gathered, which would hide its fetches."""
    fetches = {"stage3_param_persistence_threshold": 0} if stage == 3 else {}
    return job("deepspeed", zero_stage=stage, options=fetches | (options or {}), **rest)


PROGRAMS = {
    "single": job("single", gpus=1),
    "single-generate": job(
        "single", gpus=1, model=LLAMA, workload={**TRANSFORMER, "mode": "generate", "new_tokens": 2}
    ),
    "ddp": job("ddp", workload={"grad_accum": 2}),
    "ddp-evaluation": job("ddp", workload={"eval": {"samples": 4, "keep_logits": True}}),
    "ddp-inference": job("ddp", workload={"mode": "eval"}),
    "fsdp1": job("fsdp1"),
    "fsdp1-offload-save": job("fsdp1", offload=CPU, init="rank0", workload=SAVE),
    "fsdp2": job("fsdp2"),
    "fsdp2-hybrid-save": job("fsdp2", gpus=4, sharding="hybrid", shard_size=2, workload=SAVE),
    "fsdp2-offload": job("fsdp2", offload=CPU),
    "zero0": zero(0),
    "zero1": zero(1),
    "zero1-bf16-optimizer": zero(1, options={"grad_accum_dtype": "fp32"}),
    "zero2": zero(2),
    "zero2-offload": zero(2, offload={"optimizer": "cpu"}),
    "zero3": zero(3),
    "zero3-inference": zero(3, workload={"mode": "eval"}),
    "zero3-nvme": zero(3, offload=NVME, options={"max_in_cpu": 0}),
    "zero3-offload-save": zero(3, offload=CPU, workload=SAVE),
    "megatron": job(
        "megatron",
        zero_stage=1,
        options={"overlap_grad_reduce": True, "overlap_param_gather": True},
    ),
    "megatron-pp": job("megatron", pp=2, workload={"grad_accum": 2}),
    "megatron-tp": job("megatron", tp=2, sequence_parallel=True, model=LLAMA, workload=TRANSFORMER),
}
