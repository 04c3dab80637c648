"""Scenarios for the counting device: a causal language model under a framework, with its options."""

from __future__ import annotations

from reference.scenarios.single_gpu import ARCHITECTURES, EAGER_ONLY, Draw, Json

KINDS = ("llama", "qwen2", "gpt2", "mistral", "gemma2", "gpt_neox", "qwen3", "mixtral", "phi3", "opt",
         "phi", "gemma", "qwen3_moe")  # fmt: skip
DEEPSPEED = ("0.14.4", "0.16.9", "0.18.9", "0.19.6", "0.20.3")


def draw_model(d: Draw, kind: str) -> Json:
    """Large enough that buckets fill and prefetching has something to do."""
    d.heads, d.head_dim = d.pick(16, 24, 32), d.pick(64, 128)
    d.kv_heads = d.pick(4, 8, d.heads)
    d.hidden = d.heads * d.head_dim
    d.inner = 256 * d.randint(d.hidden // 100, d.hidden // 64)
    d.layers = d.randint(4, 10)
    d.vocabulary = d.pick(32000, 50257, 128256)
    return {"model_type": kind} | ARCHITECTURES[kind][0](d)


def draw_deepspeed(d: Draw, trains: bool) -> Json:
    stage = d.pick(0, 1, 1, 2, 2, 2, 3, 3, 3, 3, 3) if trains else 3
    strategy: Json = {"zero_stage": stage}
    options: Json = {}
    if stage == 3:
        offloads = [{}, {}, {"optimizer": "cpu"}, {"optimizer": "cpu", "params": "cpu"}]
        strategy["offload"] = d.choice(offloads if trains else [{}, {"params": "cpu"}])
        choices = {
            "stage3_prefetch_bucket_size": [9 * d.hidden**2 // 10],
            "stage3_param_persistence_threshold": [10 * d.hidden, 0],
            "stage3_max_live_parameters": [10**8, 3 * 10**7],
            "stage3_max_reuse_distance": [10**8, 0],
            "sub_group_size": [10**8],
        }
        options = {name: d.choice(values) for name, values in choices.items() if d.flag()}
    elif stage > 0 and d.random() < 0.4:
        strategy["offload"] = {"optimizer": "cpu"}
    if stage > 0 and trains:
        if d.flag():
            options["reduce_bucket_size"] = d.pick(d.hidden**2, 2 * 10**8)
        if d.flag():
            options["overlap_comm"] = d.flag()
        if strategy.get("offload") and d.random() < 0.25:
            options["pin_memory"] = False
    return strategy | {"options": options}


def draw_fsdp(d: Draw, framework: str, nodes: int) -> Json:
    strategy: Json = {
        "sharding": d.pick("full", "full", "grad_op", "hybrid" if nodes > 1 else "full")
    }
    if d.random() < 0.35:
        strategy["offload"] = {"params": "cpu"}
    elif d.random() < 0.3:
        strategy["no_sync"] = True
    if d.random() < 0.4:
        strategy["reduce_dtype"] = d.pick("fp32", "bf16")
    if framework == "fsdp1":
        choices: Json = {
            "use_orig_params": True,
            "forward_prefetch": True,
            "backward_prefetch": d.pick("BACKWARD_POST", "none"),
        }
        strategy["options"] = {name: value for name, value in choices.items() if d.random() < 0.3}
    return strategy


def draw_workload(d: Draw, kind: str, framework: str, trainer: str) -> Json:
    mode = "train" if trainer != "none" else d.pick(*["train"] * 10, "eval", "generate")
    halves = (
        "bf16-mixed",
        "fp16-mixed" if trainer == "none" and "moe" not in kind else "bf16-mixed",
    )
    workload: Json = {
        "mode": mode,
        "micro_batch": d.pick(1, 1, 2, 4),
        "seq_len": d.pick(512, 1024, 2040),
        "precision": d.pick("bf16-mixed", d.choice(halves) if framework == "deepspeed" else "bf16"),
        "attention": "eager"
        if kind in (*EAGER_ONLY, "gemma2")
        else d.pick("sdpa", "sdpa", "sdpa", "eager"),
    }
    if mode != "train":
        return workload | ({"new_tokens": 3} if mode == "generate" else {})
    workload |= {"grad_accum": d.pick(1, 1, 2, 3), "padding": d.random() < 0.15}
    if d.random() < 0.65:
        workload |= {"checkpointing": "full", "reentrant": d.flag()}
    elif trainer == "none":
        workload["use_cache"] = d.random() < 0.3
    if d.random() < 0.25:
        targets = ARCHITECTURES[kind][1]
        workload["lora"] = {"rank": d.pick(16, 64), "targets": d.sample(targets, d.randint(1, 3))}
        if workload["precision"] == "bf16" and framework == "fsdp1":
            workload["lora"]["dtype"] = "bf16"  # A flat parameter has one dtype.
        elif workload["precision"] == "bf16" and d.flag():
            workload["autocast"] = "bf16"
    if trainer == "none":
        workload["keep_outputs"] = d.random() < 0.15
        if d.random() < 0.15:
            workload["save"] = {"state_dict": "full"}
    return workload


def draw_case(kind: str, name: str) -> Json:
    d = Draw(name)
    model = draw_model(d, kind)
    framework = d.pick("ddp", "fsdp1", "fsdp1", "fsdp2", "fsdp2", *["deepspeed"] * 6)
    nodes, gpus = d.pick((1, 1), (1, 2), (1, 4), (1, 4), (1, 8), (1, 8), (2, 8))
    if framework != "deepspeed":
        gpus = max(gpus, 2)
    software = {
        "trainer": "none" if framework == "deepspeed" else d.pick("none", "none", "transformers")
    }
    workload = draw_workload(d, kind, framework, software["trainer"])
    strategy: Json = {"framework": framework}
    if framework == "deepspeed":
        software["deepspeed"] = d.choice(DEEPSPEED)
        strategy |= draw_deepspeed(d, workload["mode"] == "train")
    elif framework != "ddp":
        strategy |= draw_fsdp(d, framework, nodes)
    # FSDP1 unties weights that it materialises from the meta device, so scripts load those.
    unties = framework == "fsdp1" and model["tie_word_embeddings"]
    if software["trainer"] != "none" or unties or d.random() < 0.2:
        strategy["init"] = "full"
    if software["trainer"] != "none" and framework != "ddp":  # Trainer decides these itself.
        strategy |= {"no_sync": True, "sharding": strategy["sharding"].replace("hybrid", "full")}
        strategy.pop("reduce_dtype", None)
    cluster = {"gpu": "H100-SXM-80GB", "nodes": nodes, "gpus_per_node": gpus}
    scenario = {"model": model, "software": software, "cluster": cluster, "workload": workload,
                "strategy": strategy}  # fmt: skip
    case = {"id": name, "family": "frameworks", "source": "tools/reference", "scenario": scenario}
    if strategy.get("zero_stage") in (1, 2) and "save" not in workload:
        # These ranks differ most: one owns the embedding, and the other the head.
        case["oracle"] = {"rank": sorted({0, nodes * gpus - 1})}
    return case
