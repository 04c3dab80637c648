"""Scenarios for fake tensors: the recent decoders and encoders, and vision-language models."""

from __future__ import annotations

from collections.abc import Callable

from reference.scenarios.single_gpu import LLAMA_TARGETS, Draw, Json, complete_case, draw_training

ATTENTION_TARGETS = LLAMA_TARGETS[:4]
IMAGE_TOKEN = 9


def mixed(d: Draw, first: str, second: str) -> list[str]:
    return [first, *(d.pick(first, second) for _ in range(d.layers - 2)), second]


def qwen_experts(d: Draw, **more: int) -> Json:
    return {
        "num_experts": d.pick(8, 32),
        "num_experts_per_tok": d.pick(2, 4),
        "moe_intermediate_size": d.pick(128, 384),
    } | more


def delta_net(d: Draw) -> Json:
    keys = d.pick(2, 4, 8)
    return d.llama(
        head_dim=d.pick(128, 256),
        layer_types=mixed(d, "linear_attention", "full_attention"),
        linear_num_key_heads=keys,
        linear_num_value_heads=keys * d.pick(1, 2, 3),
        linear_key_head_dim=d.pick(64, 128),
        linear_value_head_dim=d.pick(64, 128),
    )


def gemma4(d: Draw, small: bool) -> Json:
    types = mixed(d, "sliding_attention", "full_attention")
    shared = 2 if small and d.flag() else 0
    config = d.llama(
        head_dim=d.pick(64, 256),
        global_head_dim=d.pick(128, 512),
        sliding_window=d.window(),
        layer_types=types + ["sliding_attention", "full_attention"][:shared],
        num_hidden_layers=d.layers + shared,
        num_kv_shared_layers=shared,
        use_double_wide_mlp=d.flag(),
        attention_k_eq_v=d.flag(),
        num_global_key_value_heads=1,
        final_logit_softcapping=d.pick(None, 30.0),
        use_bidirectional_attention=d.pick(None, "vision"),
    )
    if small:
        config |= {
            "hidden_size_per_layer_input": d.pick(0, 64, 256),
            "vocab_size_per_layer_input": d.vocabulary,
            "enable_moe_block": d.flag(),
            "num_experts": 16,
            "top_k_experts": 4,
            "moe_intermediate_size": 192,
        }
    return config


def llama4(d: Draw) -> Json:
    return d.llama(
        head_dim=d.pick(64, 128),
        num_local_experts=d.pick(4, 16),
        intermediate_size=d.pick(256, 512),
        intermediate_size_mlp=d.inner,
        interleave_moe_layer_step=d.pick(1, 2),
        use_qk_norm=d.flag(),
        no_rope_layer_interval=2,
        attention_chunk_size=d.pick(256, 8192),
    )


def nemotron_h(d: Draw) -> Json:
    pattern = "M" + "".join(d.sample("M*-E", d.layers))
    return d.llama(
        hybrid_override_pattern=pattern,
        num_hidden_layers=len(pattern),
        head_dim=d.pick(64, 128),
        tie_word_embeddings=False,
        mamba_num_heads=d.pick(8, 32),
        mamba_head_dim=d.pick(64, 80),
        n_groups=d.pick(1, 8),
        ssm_state_size=d.pick(64, 128),
        chunk_size=d.pick(64, 128),
        n_routed_experts=16,
        num_experts_per_tok=d.pick(2, 6),
        moe_intermediate_size=320,
        moe_shared_expert_intermediate_size=640,
        moe_latent_size=d.pick(None, 128),
    )


def deberta(d: Draw) -> Json:
    return d.encoder(
        relative_attention=True,
        pos_att_type=d.pick(["p2c", "c2p"], ["c2p"]),
        share_att_key=d.flag(),
        position_buckets=d.pick(-1, 256),
        position_biased_input=False,
        tie_word_embeddings=True,
        norm_rel_ebd=d.pick("none", "layer_norm"),
        conv_kernel_size=d.pick(0, 3),
    )


# A config, and the modules that LoRA may adapt.
TEXT_MODELS: dict[str, tuple[Callable[[Draw], Json], list[str]]] = {
    "gpt_oss": (lambda d: d.llama(head_dim=64, num_local_experts=d.pick(4, 16), sliding_window=128), LLAMA_TARGETS),
    "llama4_text": (llama4, LLAMA_TARGETS),
    "qwen2_moe": (lambda d: d.qwen(**qwen_experts(d, shared_expert_intermediate_size=d.inner)), ATTENTION_TARGETS),
    "qwen3_next": (lambda d: delta_net(d) | qwen_experts(d), ["q_proj", "v_proj", "in_proj_qkvz", "out_proj"]),
    "qwen3_5_text": (delta_net, [*LLAMA_TARGETS, "in_proj_qkv", "in_proj_z", "out_proj"]),
    "qwen3_5_moe_text": (lambda d: delta_net(d) | qwen_experts(d), LLAMA_TARGETS),
    "gemma4_text": (lambda d: gemma4(d, small=True), LLAMA_TARGETS),
    "gemma4_unified_text": (lambda d: gemma4(d, small=False), LLAMA_TARGETS),
    "glm": (lambda d: d.llama(head_dim=128), [*ATTENTION_TARGETS, "gate_up_proj", "down_proj"]),
    "glm4": (lambda d: d.llama(head_dim=128, attention_bias=d.flag()), [*ATTENTION_TARGETS, "gate_up_proj"]),
    "glm4_moe": (
        lambda d: d.llama(head_dim=d.pick(64, 128), use_qk_norm=d.flag(), n_routed_experts=d.pick(8, 32),
                          num_experts_per_tok=d.pick(2, 8), moe_intermediate_size=256),
        ATTENTION_TARGETS,
    ),
    "olmo2": (lambda d: d.llama(), LLAMA_TARGETS),
    "olmo3": (lambda d: d.llama(sliding_window=d.window()), LLAMA_TARGETS),
    "granite": (lambda d: d.llama(logits_scaling=8.0, residual_multiplier=0.22), LLAMA_TARGETS),
    "granitemoehybrid": (
        lambda d: d.llama(layer_types=mixed(d, "mamba", "attention"), intermediate_size=256, mamba_d_state=128,
                          num_local_experts=d.pick(0, 16), mamba_n_heads=d.hidden // 32, mamba_chunk_size=d.pick(64, 256),
                          position_embedding_type=d.pick(None, "rope")),
        [*ATTENTION_TARGETS, "input_linear", "in_proj"],
    ),
    "smollm3": (lambda d: d.qwen(no_rope_layer_interval=2), LLAMA_TARGETS),
    "ministral3": (lambda d: d.llama(head_dim=128), LLAMA_TARGETS),
    "nemotron_h": (nemotron_h, ["q_proj", "o_proj", "in_proj", "up_proj", "down_proj"]),
    "modernbert": (lambda d: d.common() | {"intermediate_size": d.inner, "pad_token_id": 0, "mlp_dropout": d.dropout()}, ["Wqkv", "Wo", "Wi"]),
    "deberta-v2": (deberta, ["query_proj", "key_proj", "value_proj", "dense"]),
}  # fmt: skip


def vit(d: Draw, **more: object) -> Json:
    heads = d.pick(4, 8)
    return {
        "hidden_size": heads * d.pick(64, 80),
        "intermediate_size": d.pick(1024, 1720),
        "num_attention_heads": heads,
        "num_hidden_layers": d.randint(3, 4),
    } | more


def qwen_vl(d: Draw, text: Json, **more: object) -> Json:
    sizes = vit(d)
    vision = {
        "hidden_size": sizes["hidden_size"],
        "intermediate_size": sizes["intermediate_size"],
        "out_hidden_size": d.hidden,
        "num_heads": sizes["num_attention_heads"],
        "depth": sizes["num_hidden_layers"],
    }
    # The rotated features of a head are divided among time, height and width.
    pairs = (
        int(text.get("head_dim", d.head_dim) * (0.25 if "linear_key_head_dim" in text else 1)) // 2
    )
    rope = {
        "rope_type": "default",
        "rope_theta": 1e6,
        "mrope_section": [pairs - 2 * (pairs // 4), pairs // 4, pairs // 4],
    }
    return {"text_config": text | {"rope_parameters": rope}, "vision_config": vision | more}


def llama4_with_images(d: Draw) -> Json:
    vision = vit(
        d,
        image_size=d.pick(224, 336),
        projector_input_dim=512,
        projector_output_dim=512,
        vision_output_dim=512,
    )
    return {
        "text_config": llama4(d),
        "vision_config": vision | {"intermediate_size": 4 * vision["hidden_size"]},
    }


def gemma4_with_images(d: Draw) -> Json:
    vision = vit(
        d, head_dim=64, num_key_value_heads=4, use_clipped_linears=d.flag(), standardize=d.flag()
    )
    audio = d.pick(None, {"hidden_size": 256, "num_hidden_layers": 1})
    return {"text_config": gemma4(d, small=True), "vision_config": vision, "audio_config": audio}


IMAGE_MODELS: dict[str, Callable[[Draw], Json]] = {
    "qwen2_vl": lambda d: qwen_vl(d, d.llama(), embed_dim=640, hidden_size=d.hidden, intermediate_size=None),
    "qwen2_5_vl": lambda d: qwen_vl(d, d.llama(), fullatt_block_indexes=[1]),
    "qwen3_vl": lambda d: qwen_vl(d, d.llama(head_dim=128), deepstack_visual_indexes=[0, 2]),
    "qwen3_vl_moe": lambda d: qwen_vl(d, d.llama(head_dim=128, **qwen_experts(d)), deepstack_visual_indexes=[1]),
    "qwen3_5": lambda d: qwen_vl(d, delta_net(d)),
    "qwen3_5_moe": lambda d: qwen_vl(d, delta_net(d) | qwen_experts(d)),
    "gemma3": lambda d: {"text_config": d.gemma(sliding_window=d.window(), sliding_window_pattern=2), "mm_tokens_per_image": 64,
                         "vision_config": vit(d, image_size=d.pick(224, 448), patch_size=14, vision_use_head=False)},
    "gemma4": gemma4_with_images,
    "gemma4_unified": lambda d: {"text_config": gemma4(d, small=False), "audio_config": d.pick(None, {}),
                                 "vision_config": {"mm_embed_dim": 768, "output_proj_dims": 768}},
    "mistral3": lambda d: {"text_config": d.llama(model_type=d.pick("mistral", "ministral3"), head_dim=128, sliding_window=None),
                           "vision_config": vit(d, model_type="pixtral", patch_size=14, image_size=d.pick(448, 1540))},
    "llama4": llama4_with_images,
    "llava": lambda d: {"text_config": d.llama(model_type=d.pick("llama", "qwen2")),
                        "vision_config": vit(d, model_type="clip_vision_model", image_size=d.pick(224, 336), patch_size=14)},
}  # fmt: skip
ENCODERS = ("modernbert", "deberta-v2")
EAGER_ONLY = ("gpt_oss", "deberta-v2")


def draw_case(kind: str, name: str) -> Json:
    d = Draw(name)
    workload: Json = {
        "mode": d.pick(
            *["train"] * 8,
            "eval",
            "generate" if kind in TEXT_MODELS and kind not in ENCODERS else "train",
        ),
        "micro_batch": d.pick(1, 2, 3, 4),
        "seq_len": d.pick(512, 1024, 2048, d.randint(100, 1500)),
        "precision": d.pick("fp32", "bf16", "bf16", "bf16-mixed", "bf16-mixed"),
        "attention": "eager" if kind in EAGER_ONLY else d.pick("eager", "sdpa", "sdpa"),
    }
    if kind in TEXT_MODELS:
        config, targets = TEXT_MODELS[kind][0](d), TEXT_MODELS[kind][1]
    else:
        config, targets = IMAGE_MODELS[kind](d), ["q_proj", "o_proj", "down_proj"]
        config |= {
            "image_token_id": IMAGE_TOKEN,
            "tie_word_embeddings": config["text_config"]["tie_word_embeddings"],
        }
        # peft cannot adapt the clipped layers of Gemma 4's encoders.
        targets = [] if kind == "gemma4" else targets
        workload |= {"seq_len": d.pick(1500, 2048), "freeze_vision": d.flag()}
        if d.random() < 0.9:
            workload["images"] = {
                "per_sample": d.pick(1, 1, 2),
                "height": d.pick(224, 448, 500),
                "width": d.pick(336, 448, 640),
            }
    if kind in ENCODERS and d.flag():
        workload["head"] = d.pick("classification", "question_answering")
    if workload["mode"] == "generate":
        workload["new_tokens"] = d.randint(2, 6)
    if workload["mode"] == "train":
        workload |= draw_training(d, targets)
    return complete_case(d, name, {"model_type": kind} | config, workload)


KINDS = (*TEXT_MODELS, *IMAGE_MODELS)
