"""Every scenario key changes a result, or warns that it does not, or is listed here as harmless."""

import json

MODEL = {
    "model_type": "mixtral",
    "hidden_size": 1024,
    "intermediate_size": 2048,
    "num_hidden_layers": 4,
    "num_attention_heads": 8,
    "num_key_value_heads": 8,
    "num_local_experts": 4,
    "vocab_size": 8000,
}
DENSE = {"model": {**MODEL, "model_type": "llama", "num_local_experts": None}}
ZERO3 = {"strategy.framework": "deepspeed", "strategy.zero_stage": 3, **DENSE}
NVME = {**ZERO3, "strategy.offload": {"optimizer": "nvme", "params": "nvme"}}
SMALL_GROUPS = {"strategy.options.sub_group_size": 1000000}
MEGATRON = {"strategy.framework": "megatron", "strategy.zero_stage": 1}
ENDINGS = {
    "workload.eval": {"samples": 128, "keep_logits": True},
    "workload.save": {"state_dict": "full"},
}

# A key must show its effect in at least one of these jobs.
JOBS = [
    {**DENSE, "workload.grad_accum": 2},
    {**DENSE, "strategy.framework": "fsdp1", "workload.grad_accum": 2, **ENDINGS},
    {**DENSE, "strategy.framework": "fsdp2", "strategy.sharding": "hybrid", "cluster.nodes": 2},
    {**DENSE, "strategy.framework": "fsdp2", "strategy.offload.params": "cpu"},
    {**DENSE, "strategy.framework": "fsdp2", "software.trainer": "transformers"},
    {**ZERO3, "cluster.nodes": 2, **ENDINGS},
    {**ZERO3, "strategy.offload.optimizer": "cpu", "strategy.init": "full", **SMALL_GROUPS},
    {**NVME, **SMALL_GROUPS, "strategy.options.max_in_cpu": 0},
    {**NVME, "strategy.options.stage3_max_live_parameters": 0},
    {**ZERO3, "strategy.zero_stage": 2, "workload.grad_accum": 2},
    {
        **ZERO3,
        "strategy.zero_stage": 2,
        "strategy.offload.optimizer": "cpu",
        "strategy.options.reduce_bucket_size": 10**7,
    },
    {**MEGATRON, "strategy.tp": 2, "strategy.pp": 2, "workload.grad_accum": 4, **DENSE},
    {**MEGATRON, "strategy.pp": 2, "strategy.virtual_stages": 2, "workload.grad_accum": 4},
    {**MEGATRON, "strategy.cp": 2, "strategy.ep": 2, "strategy.options.overlap_grad_reduce": True},
    {**DENSE, "workload.lora": {"rank": 8}, "workload.checkpointing": "full"},
    {**DENSE, "workload.lora": {"rank": 8}, "strategy.framework": "fsdp1"},
    {**MEGATRON, **DENSE, "strategy.tp": 2, "strategy.sequence_parallel": True},
    {**DENSE, "workload.mode": "generate", "workload.new_tokens": 2},
    {"model": "resnet50", "workload.seq_len": None},
    {"model": {"model_type": "t5"}},
    {**DENSE, "workload.objective": "grpo", "workload.rollout": {"engine": "vllm"}},
    {
        **DENSE,
        "workload.objective": "distill",
        "workload.teacher": MODEL,
        "software.trainer": "trl",
    },
    {**DENSE, "workload.trainable": {"last_layers": 1}, "workload.dataset_samples": 1000},
    {"model": "Qwen/Qwen2-VL-2B", "workload.seq_len": 2048, "workload.images": {"per_sample": 1}},
    {
        **DENSE,
        "workload.seq_len": {"min": 128, "max": 4096},
        "workload.steps": 8,
        "strategy.offload.activations": "cpu",
        "allocator.max_split_size_mb": 21,
        "allocator.per_process_memory_fraction": 0.1,
    },
]

# Values for the keys whose schema does not suggest any.
VALUES = {
    "model": ["gpt2"],
    "software.date": ["2022-01"],
    "software.torch": ["1.13"],
    "software.transformers": ["4.40"],
    "software.deepspeed": ["0.14"],
    "software.accelerate": ["1.10"],
    "cluster.cpu": ["EPYC 9654"],
    "cluster.machine": ["dgx-h100"],
    "cluster.gpu": ["H100-SXM-80GB"],
    "cluster.network.gbps_per_node": [10],
    "cluster.host_memory": ["1 MiB"],
    "cluster.nvme.read": ["1 GB/s"],
    "cluster.nvme.write": ["1 GB/s"],
    "cluster.nvme.capacity": ["1 MiB"],
    "cluster.stragglers": [[{"rank": 0, "slowdown": 9}]],
    "workload.global_batch": [64],
    "software.trl": ["0.24"],
    "workload.teacher": ["gpt2"],
    "workload.rollout": [{"prompt_len": 500}],
    "workload.trainable": [{"last_layers": 2}],
    "workload.trainable.modules": [["mlp"]],
    "workload.lora.modules_to_save": [["lm_head"]],
    "workload.images": [{"per_sample": 2}],
    "workload.input_shape": [[3, 64, 64]],
    "workload.lora.targets": [["k_proj"]],
    "strategy.stage_layers": [[1, 3]],
    "allocator.garbage_collection_threshold": [0.01],
    "warnings": [["a warning"]],
}

HARMLESS = {
    "version": "It has one value.",
    "software.peft": "No release of it is known to differ.",
    **dict.fromkeys(
        (
            "cluster.failures",
            *(f"cluster.failures.{key}" for key in ("gpu_mtbf", "restart", "storage_rate")),
        ),
        "Only plan reads it; test_plan.py has its effects.",
    ),
    "unmodelled": "It qualifies the verdict; test_recipes.py has its effects.",
    "sweep": "Only the sweep command reads it.",
    "accelerate": "It stands for other keys; test_input.py has its effects.",
    "deepspeed": "Likewise.",
    "launch": "Likewise.",
    "recipe": "Likewise.",
    "strategy.options.device_id": "Each rank has one GPU.",
    "strategy.options.transformer_layer_cls_to_wrap": "The model says what its layers are.",
    "strategy.options.nvme_path": "The cluster describes the disks.",
    "strategy.options.ignore_unused_parameters": "It only silences an error.",
    "strategy.options.elastic_checkpoint": "Resuming is not simulated.",
    "strategy.options.load_from_fp32_weights": "Likewise.",
    "strategy.options.log_trace_cache_warnings": "It only logs.",
    "allocator.release_lock_on_cudamalloc": "One thread allocates at a time.",
    "allocator.graph_capture_record_stream_reuse": "CUDA graphs are not simulated.",
    "strategy.options.allgather_bucket_size": "DeepSpeed reads it, and gathers all at once.",
}


def leaves(schema, path=""):
    """Each key, with the schemas of its forms."""
    if "description" in schema:
        yield path, schema.get("anyOf", [schema])
    for name, child in schema.get("properties", {}).items():
        yield from leaves(child, f"{path}.{name}".lstrip("."))


def values_of(key, forms):
    if key in VALUES:
        return VALUES[key]
    values = []
    for form in forms:
        values += form.get("enum", [])
        kinds = form.get("type", "")
        if "boolean" in kinds:
            values += [True, False]
        elif "integer" in kinds or "number" in kinds:
            low, high = form.get("minimum", 0), form.get("maximum", 1e12)
            usual = (2, 0.5, low, 64, 10**9) if "number" in kinds else (2, low, 64, 10**9)
            values += [value for value in usual if low <= value <= high]
    return values


def test_no_key_is_silently_ignored(shardsim):
    def result(settings):
        base = {"model": MODEL, "cluster": "dgx-a100", "workload": {"seq_len": 512}}
        flags = [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
        done = shardsim("run", "-", "--json", *flags, stdin=json.dumps(base), status=None)
        if done.returncode == 2:
            return None
        assert done.returncode == 0, (settings, done.stderr)
        summary = json.loads(done.stdout)
        # A warning that the key does not apply here says nothing of the jobs where it does.
        warnings = [text for text in summary["warnings"] if "; ignored" not in text]
        return summary | {
            "stats": None,
            "software": None,
            "warnings": [w for w in warnings if "no effect" not in w],
        }

    usual = [result(job) for job in JOBS]
    assert None not in usual
    stated = [keys_that_apply(shardsim, job) for job in JOBS]

    def has_effect(key, forms):
        if forms[0].get("description") == "Not modelled.":
            warned = shardsim.json("run", "--model=gpt2", "--cluster=dgx-a100", f"--set={key}=7")
            return any(key in text for text in warned["warnings"])
        jobs = sorted(range(len(JOBS)), key=lambda job: key not in stated[job])
        return any(
            result(JOBS[job] | {key: value}) not in (None, usual[job])
            for job in jobs
            for value in values_of(key, forms)
        )

    keys = dict(leaves(json.loads(shardsim("list", "schema").stdout)))
    assert HARMLESS.keys() | VALUES.keys() <= keys.keys()
    idle = [key for key in keys if key not in HARMLESS and not has_effect(key, keys[key])]
    assert not idle, " ".join(idle)


def keys_that_apply(shardsim, job):
    """With these, the search can try the likeliest jobs first."""

    def names(document, path):
        for key, value in document.items():
            yield path + key
            if isinstance(value, dict):
                yield from names(value, f"{path}{key}.")

    flags = [f"--set={key}={json.dumps(value)}" for key, value in job.items()]
    shown = shardsim.json("show", "--model", json.dumps(MODEL), "--cluster", "dgx-a100", *flags)
    return set(names(shown, ""))
