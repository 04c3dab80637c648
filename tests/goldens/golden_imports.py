"""Draws other tools' settings for the scenarios of golden_scenarios.py."""

FLAG = (True, False)


def some(job, choices):
    """About half of the keys of `choices`, each with one of its values."""
    return {key: job.pick(*values) for key, values in choices.items() if job.one_in(2)}


def draw_accelerate(job):
    job["workload.seq_len"] = 128
    kind = job.pick("MULTI_GPU", "FSDP", "FSDP", "FSDP", "DEEPSPEED", "DEEPSPEED")
    machines = job.pick(1, 2)
    config = job["accelerate"] = {
        "distributed_type": kind,
        "num_machines": machines,
        "num_processes": machines * job.pick(2, 8),
        "mixed_precision": job.pick("no", "bf16", "fp16"),
    }
    if kind == "FSDP":
        choices = {
            "fsdp_auto_wrap_policy": ("TRANSFORMER_BASED_WRAP", "NO_WRAP"),
            "fsdp_offload_params": FLAG,
            "fsdp_cpu_ram_efficient_loading": FLAG,
            "fsdp_activation_checkpointing": FLAG,
            "fsdp_state_dict_type": ("FULL_STATE_DICT", "SHARDED_STATE_DICT"),
        }
        version = job.pick(1, 2)
        if version == 2:
            choices["fsdp_reshard_after_forward"] = FLAG
        else:
            choices["fsdp_sharding_strategy"] = ("FULL_SHARD", "SHARD_GRAD_OP", "HYBRID_SHARD")
            choices["fsdp_backward_prefetch"] = ("BACKWARD_PRE", "NO_PREFETCH")
            choices["fsdp_forward_prefetch"] = choices["fsdp_use_orig_params"] = FLAG
        config["fsdp_config"] = {"fsdp_version": version, **some(job, choices)}
    if kind == "DEEPSPEED":
        choices = {
            "offload_optimizer_device": ("none", "cpu"),
            "offload_param_device": ("none", "cpu"),
            "zero3_init_flag": FLAG,
            "gradient_accumulation_steps": (1, 2),
        }
        config["deepspeed_config"] = {"zero_stage": job.pick(1, 2, 3, 3), **some(job, choices)}


def deepspeed_config(job):
    zero = {
        "offload_optimizer": ({"device": "cpu"}, {"device": "cpu", "pin_memory": True}),
        "offload_param": ({"device": "cpu"}, {"device": "none"}),
        "overlap_comm": FLAG,
        "reduce_bucket_size": ("auto", 2e8),
        "stage3_prefetch_bucket_size": ("auto", 1e5),
        "stage3_param_persistence_threshold": ("auto", 1e4),
        "round_robin_gradients": FLAG,
    }
    return {
        job.pick("bf16", "fp16"): {"enabled": job.pick(True, "auto")},
        "zero_optimization": {"stage": job.pick(1, 2, 3, 3), **some(job, zero)},
        **some(job, {"optimizer": ({"type": "AdamW"},), "gradient_clipping": ("auto", 1.0)}),
    }


def draw_deepspeed_file(job):
    job["workload.seq_len"] = 128
    job.choose("cluster.world_size", 2, 8, 16)
    batches = {"train_batch_size": ("auto", 32, 64), "train_micro_batch_size_per_gpu": ("auto", 2)}
    job["deepspeed"] = deepspeed_config(job) | some(job, batches)


TRAINER_ARGUMENTS = {
    "--per_device_train_batch_size": (1, 4),
    "--gradient_accumulation_steps": (1, 2),
    "--gradient_checkpointing": FLAG,
    "--optim": ("adamw_torch", "adafactor", "sgd"),
    "--eval_strategy": ("no", "steps"),
    "--save_strategy": ("no", "epoch"),
    "--attn_implementation": ("eager", "flash_attention_2"),
    "--use_liger_kernel": FLAG,
}
MEGATRON_ARGUMENTS = {
    "--pipeline-model-parallel-size": (2,),
    "--sequence-parallel": ("",),
    "--use-distributed-optimizer": ("",),
    "--overlap-grad-reduce": ("",),
    "--recompute-granularity": ("selective", "full"),
    "--use-flash-attn": ("",),
}


def words(arguments):
    return " ".join(f"{name} {value}" for name, value in arguments.items())


def draw_launch(job):
    gpus = job.pick(2, 4, 8)
    script = job.pick("trainer", "trainer", "fsdp", "fsdp", "deepspeed", "megatron", "swift")
    if script == "megatron":
        job["launch"] = (
            f"torchrun --nnodes 2 --nproc_per_node {gpus} pretrain_gpt.py --bf16 --seq-length 128 "
            "--micro-batch-size 2 --global-batch-size 32 --tensor-model-parallel-size 2 "
        ) + words(some(job, MEGATRON_ARGUMENTS))
        return
    command = job.pick(
        f"torchrun --nproc_per_node {gpus} train.py",
        f"accelerate launch --num_processes {gpus} train.py",
        f"deepspeed --num_gpus {gpus} train.py",
    )
    extra = job.pick("", "--bf16", "--bf16", "--fp16")
    extra += job.pick("", "", " --use_peft --lora_r 16", " --use_peft --load_in_4bit")
    if script == "swift":
        command = f"NPROC_PER_NODE={gpus} swift sft"
        extra = job.pick("", "--deepspeed zero2", "--deepspeed zero3 --tuner_type full")
    elif script == "fsdp":
        extra += " --fsdp " + job.pick(
            "'full_shard auto_wrap'", "shard_grad_op", "'full_shard offload'"
        )
    elif script == "deepspeed":
        job["deepspeed"] = deepspeed_config(job)
        extra = ""
    allocator = job.pick("", "", "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True ")
    arguments = words(some(job, TRAINER_ARGUMENTS))
    job["launch"] = f"{allocator}{command} --max_length 128 {extra} {arguments}"


def draw_lightning(job):
    job["workload.seq_len"] = 128
    job.choose("workload.precision", "32-true", "bf16-true", "16-mixed")
    job.choose(
        "strategy",
        "ddp_find_unused_parameters_true",
        "fsdp",
        "fsdp_cpu_offload",
        "deepspeed_stage_1",
        "deepspeed_stage_2_offload",
        "deepspeed_stage_3",
        "deepspeed_stage_3_offload",
    )
