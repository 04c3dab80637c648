"""Scenarios for fake tensors: every architecture, head and optimizer, mostly on one GPU.

Architectures come in turn; shapes, config variants and step settings are drawn. Models have few
layers, so that a case takes seconds, and batches are large enough that activations matter.
"""

from __future__ import annotations

from collections.abc import Callable
from random import Random
from typing import Any

Json = dict[str, Any]
LLAMA_TARGETS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
POSITIONS = 2050


class Draw(Random):
    """The sizes that every architecture has, and a source of further choices."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.heads = self.pick(4, 6, 8, 12, 16)
        self.kv_heads = self.pick(1, 2, self.heads // 2, self.heads)
        self.head_dim = self.pick(32, 64, 80, 96, 128)
        self.hidden = self.heads * self.head_dim
        self.inner = 64 * self.randint(self.hidden // 32, self.hidden // 14)
        self.layers = self.randint(2, 4)
        self.vocabulary = self.pick(self.randint(500, 4000), self.randint(4000, 60000))

    def pick(self, *values: Any) -> Any:
        return self.choice(values)

    def flag(self) -> bool:
        return self.random() < 0.5

    def dropout(self) -> float:
        return 0.1 if self.flag() else 0.0

    def window(self) -> int:
        return int(self.pick(64, 200, 4096))

    def common(self) -> Json:
        return {"hidden_size": self.hidden, "num_hidden_layers": self.layers,
                "num_attention_heads": self.heads, "vocab_size": self.vocabulary,
                "tie_word_embeddings": self.flag()}  # fmt: skip

    def llama(self, **more: Any) -> Json:
        sizes = {"intermediate_size": self.inner, "num_key_value_heads": self.kv_heads}
        return (
            self.common()
            | sizes
            | {"attention_dropout": self.pick(0.0, 0.0, 0.1), "pad_token_id": 0}
            | more
        )

    def gemma(self, **more: Any) -> Json:
        return self.llama(head_dim=self.pick(64, 128, 256), attention_bias=self.flag(), **more)

    def qwen(self, **more: Any) -> Json:
        return self.llama(use_sliding_window=self.flag(), sliding_window=self.window(), **more)

    def deepseek(self, **more: Any) -> Json:
        return self.llama(
            num_key_value_heads=self.heads, q_lora_rank=self.pick(None, 192), kv_lora_rank=self.pick(64, 128),
            qk_nope_head_dim=self.pick(32, 64), qk_rope_head_dim=32, v_head_dim=self.pick(64, 96),
            n_routed_experts=self.pick(8, 16), n_shared_experts=self.pick(1, 2), n_group=4, topk_group=2,
            num_experts_per_tok=self.pick(2, 4), moe_intermediate_size=self.pick(128, 320),
            first_k_dense_replace=self.pick(0, 1), **more,
        )  # fmt: skip

    def gpt(self, **more: Any) -> Json:
        drops = {key: self.dropout() for key in ("resid_pdrop", "embd_pdrop", "attn_pdrop")}
        activation = self.pick(
            "gelu_new", "gelu", "gelu_pytorch_tanh", "relu", "gelu_fast", "quick_gelu"
        )
        sizes = {"n_positions": POSITIONS, "n_inner": self.pick(None, self.inner)}
        return self.common() | drops | sizes | {"activation_function": activation} | more

    def encoder(self, **more: Any) -> Json:
        drops = {
            key: self.dropout() for key in ("hidden_dropout_prob", "attention_probs_dropout_prob")
        }
        return self.common() | drops | {"intermediate_size": self.inner} | more


def falcon(d: Draw) -> Json:
    layout = d.pick(
        {"multi_query": True},
        {
            "new_decoder_architecture": True,
            "num_kv_heads": 2,
            "num_ln_in_parallel_attn": d.pick(1, 2),
        },
        {"multi_query": False, "parallel_attn": False, "alibi": d.flag()},
    )
    return d.common() | {"bias": d.flag(), "hidden_dropout": d.dropout(), **layout}


def t5(d: Draw) -> Json:
    return {"d_model": d.hidden, "d_ff": d.inner, "d_kv": d.pick(32, 64), "num_heads": d.heads,
            "num_layers": d.layers, "num_decoder_layers": d.randint(1, 3), "vocab_size": d.vocabulary,
            "feed_forward_proj": d.pick("relu", "gated-gelu"), "dropout_rate": d.dropout(),
            "tie_word_embeddings": d.flag(), "decoder_start_token_id": 0}  # fmt: skip


# A config, and the modules that LoRA may adapt.
ARCHITECTURES: dict[str, tuple[Callable[[Draw], Json], list[str]]] = {
    "llama": (lambda d: d.llama(attention_bias=d.flag(), mlp_bias=d.flag()), LLAMA_TARGETS),
    "mistral": (lambda d: d.llama(sliding_window=d.window(), head_dim=d.pick(64, 128)), LLAMA_TARGETS),
    "mixtral": (lambda d: d.llama(num_local_experts=d.pick(4, 8)), LLAMA_TARGETS[:4]),
    "qwen2": (lambda d: d.qwen(max_window_layers=1), LLAMA_TARGETS),
    "qwen3": (lambda d: d.qwen(max_window_layers=1, head_dim=d.pick(64, 128)), LLAMA_TARGETS),
    "qwen3_moe": (
        lambda d: d.qwen(num_experts=d.pick(8, 32), num_experts_per_tok=d.pick(2, 4), norm_topk_prob=d.flag(),
                         moe_intermediate_size=d.pick(128, 384), decoder_sparse_step=d.pick(1, 2)),
        LLAMA_TARGETS[:4],
    ),
    "gemma": (lambda d: d.gemma(), LLAMA_TARGETS),
    "gemma2": (lambda d: d.gemma(sliding_window=d.window()), LLAMA_TARGETS),
    "gemma3_text": (lambda d: d.gemma(sliding_window=d.window(), sliding_window_pattern=2), LLAMA_TARGETS),
    "phi": (
        lambda d: d.llama(qk_layernorm=d.flag(), resid_pdrop=d.dropout(), embd_pdrop=d.dropout()),
        ["q_proj", "k_proj", "v_proj", "dense", "fc1", "fc2"],
    ),
    "phi3": (
        lambda d: d.llama(resid_pdrop=d.dropout(), sliding_window=d.pick(None, d.window()),
                          partial_rotary_factor=d.pick(1.0, 0.75)),
        ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"],
    ),
    "deepseek_v2": (
        lambda d: d.deepseek(topk_method=d.pick("greedy", "group_limited_greedy")), ["kv_b_proj", "o_proj"],
    ),
    "deepseek_v3": (lambda d: d.deepseek(rope_interleave=d.flag()), ["kv_a_proj_with_mqa", "o_proj"]),
    "gpt2": (lambda d: d.gpt(reorder_and_upcast_attn=d.pick(False, False, True)), ["c_attn", "c_proj", "c_fc"]),
    "gpt_bigcode": (lambda d: d.gpt(multi_query=d.flag()), ["c_attn", "c_proj", "c_fc"]),
    "gptj": (lambda d: d.gpt(rotary_dim=d.pick(16, 32)), ["q_proj", "v_proj", "out_proj", "fc_in"]),
    "gpt_neox": (
        lambda d: d.common() | {"intermediate_size": d.inner, "use_parallel_residual": d.flag(),
                                "rotary_pct": d.pick(0.25, 1.0), "hidden_dropout": d.dropout()},
        ["query_key_value", "dense", "dense_h_to_4h", "dense_4h_to_h"],
    ),
    "opt": (
        lambda d: d.common() | {"ffn_dim": d.inner, "do_layer_norm_before": d.flag(), "dropout": d.dropout(),
                                "word_embed_proj_dim": d.pick(d.hidden, 192), "enable_bias": d.flag()},
        ["q_proj", "v_proj", "out_proj", "fc1"],
    ),
    "bloom": (
        lambda d: d.common() | {"hidden_dropout": d.dropout(), "attention_dropout": d.dropout(),
                                "apply_residual_connection_post_layernorm": d.flag()},
        ["query_key_value", "dense", "dense_h_to_4h"],
    ),
    "falcon": (falcon, ["query_key_value", "dense", "dense_4h_to_h"]),
    "mpt": (
        lambda d: d.common() | {"attn_config": {"clip_qkv": d.pick(None, 8.0)}}, ["Wqkv", "out_proj", "up_proj"],
    ),
    "bert": (lambda d: d.encoder(max_position_embeddings=POSITIONS), ["query", "key", "value", "dense"]),
    "roberta": (lambda d: d.encoder(max_position_embeddings=POSITIONS), ["query", "key", "value"]),
    "t5": (t5, ["q", "k", "v", "o", "wo"]),
    "vit": (
        lambda d: d.encoder(image_size=d.pick(128, 224), patch_size=d.pick(8, 16), qkv_bias=d.flag(),
                            num_labels=d.pick(10, 1000)),
        ["q_proj", "v_proj", "fc1"],
    ),
}  # fmt: skip
EAGER_ONLY = ("gptj", "bloom", "mpt", "gemma2")
ENCODERS = ("bert", "roberta", "vit")
ANSWER_QUESTIONS = (
    "llama",
    "gpt2",
    "gptj",
    "gpt_neox",
    "opt",
    "bloom",
    "falcon",
    "mpt",
    "bert",
    "roberta",
    "t5",
)


def convolutional(d: Draw) -> Json:
    """Residual blocks in one to three dimensions, ending in a classifier or a decoder."""
    dimensions, width = d.randint(1, 3), d.pick(16, 32, 48)
    norm = d.pick({"type": "batch_norm"}, {"type": "instance_norm", "affine": d.flag()},
                  {"type": "group_norm", "groups": 4})  # fmt: skip
    activation = d.pick(
        {"type": "relu", "inplace": d.flag()}, {"type": "leaky_relu"}, {"type": "silu"}
    )
    conv = {"type": "conv", "channels": width, "kernel": 3, "padding": 1, "bias": d.flag()}
    residual = [conv | {"groups": d.pick(1, 4)}, norm, activation, conv | {"dilation": 2, "padding": 2},
                {"type": d.pick("add", "multiply"), "from": ["input", "previous"]}]  # fmt: skip
    classifier = [
        {"type": "global_avg_pool"},
        {"type": "dropout"},
        {"type": "linear", "features": 10},
    ]
    decoder = [
        d.pick(
            {"type": "upsample", "scale": 2},
            {"type": "conv_transpose", "channels": 8, "kernel": 2, "stride": 2},
        ),
        {"type": "concat", "from": ["previous", "stem"]},
        {"type": "conv", "channels": 3, "kernel": 1},
    ]
    body = [conv | {"name": "stem"}, {"type": d.pick("max_pool", "avg_pool"), "kernel": 2},
            {"type": "residual", "repeat": d.layers}]  # fmt: skip
    return {"input": {"shape": [3, *[(8192, 128, 32)[dimensions - 1]] * dimensions]},
            "blocks": {"residual": {"layers": residual}}, "layers": body + d.pick(classifier, decoder, decoder),
            "loss": d.pick("cross_entropy", "mse", "l1", "bce_with_logits")}  # fmt: skip


def attentional(d: Draw) -> Json:
    norm = {"type": d.pick("layer_norm", "rms_norm")}
    block = [
        norm,
        {
            "type": "attention",
            "heads": d.heads,
            "causal": d.flag(),
            "dropout": d.dropout(),
            "bias": d.flag(),
        },
        {"name": "mixed", "type": "add", "from": ["input", "previous"]},
        norm,
        {"type": "linear", "features": d.inner},
        {"type": d.pick("gelu", "tanh", "sigmoid", "softmax")},
        {"type": "linear", "features": d.hidden},
        {"type": "add", "from": ["mixed", "previous"]},
    ]
    pooling = d.pick([], [{"type": "mean", "dim": 1}])
    layers = [{"type": "embedding", "vocabulary": d.vocabulary, "features": d.hidden},
              {"type": "positions", "length": POSITIONS}, {"type": "block", "repeat": d.layers}, *pooling,
              {"type": "linear", "features": d.vocabulary}]  # fmt: skip
    return {
        "input": {"tokens": d.randint(200, 1200)},
        "blocks": {"block": {"layers": block}},
        "layers": layers,
    }


LAYER_GRAPHS = {"convolutional": convolutional, "attentional": attentional}


def draw_workload(d: Draw, kind: str, config: Json) -> Json:
    workload: Json = {
        "mode": d.pick(
            *["train"] * 7, "eval", "eval" if kind in (*ENCODERS, *LAYER_GRAPHS) else "generate"
        ),
        "micro_batch": d.pick(1, 2, 3, 4, 8),
        "precision": d.pick(
            "fp32", "bf16", "bf16", "bf16-mixed", "bf16-mixed", d.pick("fp16", "fp16-mixed")
        ),
        "attention": "eager" if kind in EAGER_ONLY else d.pick("eager", "sdpa", "sdpa"),
    }
    if kind in LAYER_GRAPHS:
        return workload | (draw_training(d, []) if workload["mode"] == "train" else {})
    if kind == "vit":
        workload["input_shape"] = [3, config["image_size"], config["image_size"]]
        workload["micro_batch"] *= 4
    else:
        workload["seq_len"] = d.pick(256, 512, 1024, 2048, d.randint(100, 1500))
    if workload["mode"] == "generate":
        return workload | {"new_tokens": d.randint(2, 6)}
    if kind != "vit" and d.random() < (0.5 if kind in ENCODERS else 0.2):
        if kind in ANSWER_QUESTIONS and d.flag():
            workload["head"] = "question_answering"
        elif kind != "t5":  # its classifier reads token values
            workload["head"] = "classification"
    if kind == "t5" and "head" not in workload and d.flag():
        workload["target_len"] = d.randint(30, 600)
    return workload | (
        draw_training(d, ARCHITECTURES[kind][1]) if workload["mode"] == "train" else {}
    )


def draw_training(d: Draw, targets: list[str]) -> Json:
    settings: Json = {
        "checkpointing": d.pick("none", "none", "none", "full", "full", {"every": 2}),
        "grad_accum": d.pick(1, 1, 1, 2),
    }
    if d.random() < 0.25:
        settings["optimizer"] = d.pick("adamw", "adam", "sgd", "sgd-momentum", "adadelta")
        fused = ["fused"] if settings["optimizer"].startswith("adam") else []
        settings["optimizer_impl"] = d.pick("foreach", "loop", *fused)
    if targets and d.random() < 0.25:
        chosen = d.sample(targets, d.randint(1, len(targets)))
        settings["lora"] = {"rank": d.pick(4, 16, 64), "targets": chosen, "dropout": d.dropout()}
    return settings


def draw_case(kind: str, name: str) -> Json:
    d = Draw(name)
    config: Json = (
        {"version": 1} | LAYER_GRAPHS[kind](d)
        if kind in LAYER_GRAPHS
        else {"model_type": kind} | ARCHITECTURES[kind][0](d)
    )
    return complete_case(d, name, config, draw_workload(d, kind, config))


def complete_case(d: Draw, name: str, config: Json, workload: Json) -> Json:
    """Draws the framework and the cluster."""
    framework = (
        d.pick("single", "single", "single", "ddp", "fsdp2")
        if workload["mode"] == "train"
        else "single"
    )
    strategy = {"framework": framework}
    if framework == "fsdp2":
        strategy["sharding"] = d.pick("full", "grad_op")
    cluster = {
        "gpu": "H100-SXM-80GB",
        "nodes": 1,
        "gpus_per_node": 1 if framework == "single" else d.pick(2, 8),
    }
    scenario = {"model": config, "cluster": cluster, "workload": workload, "strategy": strategy}
    return {
        "id": name,
        "family": "torch-reference",
        "source": "tools/reference",
        "scenario": scenario,
    }


KINDS = (*ARCHITECTURES, *LAYER_GRAPHS)
