"""Tiny models of every architecture, so that hundreds of scenarios simulate in seconds."""

SIZES = {"hidden_size": 256, "num_attention_heads": 8, "num_hidden_layers": 2, "vocab_size": 4099}
GATED = {**SIZES, "intermediate_size": 704, "num_key_value_heads": 2}
ENCODER = {**SIZES, "intermediate_size": 1024}
LATENT = {
    **GATED,
    "num_key_value_heads": 8,
    "kv_lora_rank": 64,
    "qk_nope_head_dim": 32,
    "qk_rope_head_dim": 32,
    "v_head_dim": 32,
    "n_routed_experts": 8,
    "n_shared_experts": 1,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "first_k_dense_replace": 1,
}

CONFIGS = {
    "llama": GATED,
    "mistral": {**GATED, "sliding_window": 96},
    "qwen2": GATED,
    "qwen3": {**GATED, "head_dim": 64},
    "mixtral": {**GATED, "num_local_experts": 4},
    "qwen3_moe": {
        **GATED,
        "num_experts": 8,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 128,
    },
    "deepseek_v2": {**LATENT, "q_lora_rank": None},
    "deepseek_v3": {**LATENT, "q_lora_rank": 96},
    "gemma": {**GATED, "head_dim": 64},
    "gemma2": {**GATED, "head_dim": 64, "sliding_window": 96},
    "gemma3_text": {**GATED, "head_dim": 64, "sliding_window": 96, "sliding_window_pattern": 2},
    "phi": GATED,
    "phi3": GATED,
    "gpt2": SIZES,
    "gpt_bigcode": SIZES,
    "opt": {**SIZES, "ffn_dim": 1024},
    "gptj": {**SIZES, "rotary_dim": 16},
    "gpt_neox": ENCODER,
    "bloom": SIZES,
    "mpt": SIZES,
    "falcon": SIZES,
    "bert": ENCODER,
    "roberta": {**ENCODER, "max_position_embeddings": 514},
    "t5": {"d_model": 256, "d_ff": 1024, "d_kv": 32, "num_layers": 2, "num_heads": 8},
    "vit": {key: size for key, size in ENCODER.items() if key != "vocab_size"},
}

RESIDUAL_NETWORK = {
    "input": {"shape": [3, 64, 64]},
    "blocks": {
        "residual": {
            "layers": [
                {"type": "conv", "channels": 32, "kernel": 3, "padding": 1},
                {"type": "batch_norm"},
                {"type": "relu", "inplace": True},
                {"type": "add", "from": ["input", "previous"]},
            ]
        }
    },
    "layers": [
        {"type": "conv", "channels": 32, "kernel": 1},
        {"type": "residual", "repeat": 3},
        {"type": "avg_pool", "kernel": 2},
        {"type": "global_avg_pool"},
        {"type": "linear", "features": 10},
    ],
}

VOLUME_NETWORK = {
    "input": {"shape": [1, 32, 32, 32]},
    "layers": [
        {"name": "skip", "type": "conv", "channels": 16, "kernel": 3, "padding": 1},
        {"type": "instance_norm"},
        {"type": "leaky_relu"},
        {"type": "max_pool", "kernel": 2},
        {"type": "group_norm", "groups": 4},
        {"type": "conv_transpose", "channels": 16, "kernel": 2, "stride": 2},
        {"type": "concat", "from": ["skip", "previous"]},
        {"type": "upsample", "scale": 2},
        {"type": "conv", "channels": 1, "kernel": 1},
    ],
    "loss": "bce_with_logits",
}

TOKEN_NETWORK = {
    "input": {"tokens": 128},
    "blocks": {
        "layer": {
            "layers": [
                {"type": "layer_norm"},
                {"type": "attention", "heads": 4, "causal": True, "dropout": 0.1},
                {"name": "attended", "type": "add", "from": ["input", "previous"]},
                {"type": "rms_norm"},
                {"type": "linear", "features": 1024},
                {"type": "gelu"},
                {"type": "linear", "features": 256},
                {"type": "dropout", "p": 0.1},
                {"type": "add", "from": ["attended", "previous"]},
            ]
        }
    },
    "layers": [
        {"type": "embedding", "vocabulary": 4099, "features": 256},
        {"type": "positions", "length": 1024},
        {"type": "layer", "repeat": 2},
        {"type": "linear", "features": 4099},
    ],
}


def tiny(model_type, **changes):
    return {"model_type": model_type, **CONFIGS[model_type], **changes}
