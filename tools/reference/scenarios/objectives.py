"""Random jobs for TRL's trainers, at the newest release and at one of 2025."""

from __future__ import annotations

from reference.scenarios.single_gpu import LLAMA_TARGETS, Draw, Json

KINDS = ("dpo", "pairwise", "distill", "grpo", "sft")
RELEASES_OF_2025 = {
    "trl": "0.24.0",
    "transformers": "4.57.1",
    "peft": "0.17.1",
    "accelerate": "1.11.0",
}


def draw_model(d: Draw, vocabulary: int) -> Json:
    hidden = d.pick(1024, 1536, 2048)
    return {
        "model_type": d.pick("llama", "qwen2", "qwen3"),
        "hidden_size": hidden,
        "intermediate_size": hidden * d.pick(3, 4),
        "num_hidden_layers": d.randint(3, 6),
        "num_attention_heads": hidden // 128,
        "num_key_value_heads": d.pick(2, 4),
        "head_dim": 128,
        "vocab_size": vocabulary,
        "tie_word_embeddings": d.flag(),
        "pad_token_id": 1,
        "eos_token_id": 2,
    }


def draw_strategy(d: Draw) -> Json:
    framework = d.pick("single", "single", "ddp", "fsdp1", "fsdp2", "deepspeed", "deepspeed")
    if framework != "deepspeed":
        return {"framework": framework, "init": "full"}
    stage = d.pick(2, 3, 3)
    options = {"reduce_bucket_size": 20_000_000}
    return {
        "framework": framework,
        "zero_stage": stage,
        "init": "sharded" if stage == 3 else "full",
        "options": options,
    }


def draw_case(kind: str, name: str) -> Json:
    d = Draw(name)
    vocabulary, is_old = d.pick(32000, 50304, 128256, 151936), d.flag()
    model, strategy = draw_model(d, vocabulary), draw_strategy(d)
    # TRL 0.24 fails on a reference under FSDP2, and leaves a teacher on the host under either FSDP.
    broken = {"dpo": ("fsdp2",), "grpo": ("fsdp2",), "distill": ("fsdp1", "fsdp2")}
    is_old = is_old and strategy["framework"] not in broken.get(kind, ())
    workload: Json = {
        "objective": kind,
        "micro_batch": d.pick(2, 4),
        "grad_accum": d.pick(1, 2),
        "seq_len": d.pick(256, 512, 1024),
        "checkpointing": d.pick("none", "full"),
        "optimizer_impl": "fused",
    }
    workload |= d.pick({"precision": "bf16-mixed"}, {"precision": "bf16", "autocast": "bf16"})
    if strategy["framework"] == "deepspeed":
        workload |= {"precision": "bf16-mixed", "autocast": "none"}
    if d.random() < 0.4:
        workload["lora"] = {"rank": 16, "targets": LLAMA_TARGETS}
    if kind == "dpo" and strategy["framework"] in ("single", "ddp") and not is_old:
        workload["reference"] = d.pick("auto", "auto", "none")
    if kind == "pairwise":
        workload["head"], model["num_labels"] = "classification", 1
    if kind == "grpo":
        workload["reference"] = d.pick("none", "adapters_off" if "lora" in workload else "copy")
    if kind == "distill":
        workload["teacher"] = draw_model(d, vocabulary)
    if kind == "grpo" or (kind == "distill" and not is_old):
        workload["rollout"] = {"prompt_len": workload["seq_len"] - d.pick(24, 64)}
    gpus = 1 if strategy["framework"] == "single" else d.pick(2, 4, 8)
    scenario = {
        "model": model,
        "software": {"trainer": "trl"} | (RELEASES_OF_2025 if is_old else {}),
        "cluster": {"gpu": "H100-SXM-80GB", "nodes": 1, "gpus_per_node": gpus},
        "workload": workload,
        "strategy": strategy,
    }
    return {"id": name, "family": "objectives", "source": "tools/reference", "scenario": scenario}
