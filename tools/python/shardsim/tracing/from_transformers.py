"""A subject from a Hugging Face config."""

from __future__ import annotations

from typing import Any

import torch
import transformers
from torch import nn
from transformers.initialization import no_init_weights

from shardsim.errors import InputError
from shardsim.tracing.fake_tensors import fake_tensors
from shardsim.tracing.subject import ANY_ATTENTION, Inputs, Subject
from shardsim.tracing.values import Values

# transformers' auto classes in order of preference, each with its name in `workload.head`.
TASKS = {
    "SpeechSeq2Seq": "usual",
    "Seq2SeqLM": "usual",
    "ImageTextToText": "causal_lm",
    "MaskedLM": "masked_lm",
    "CausalLM": "causal_lm",
    "ImageClassification": "classification",
    "SequenceClassification": "classification",
    "QuestionAnswering": "question_answering",
    "ZeroShotImageClassification": "usual",
}
WINDOW_KEYS = ("sliding_window", "attention_chunk_size")
POSITION_KEYS = ("max_target_positions", "max_position_embeddings", "max_seq_len")
TOKEN = 5  # Any id that is not a special one.
USUAL_LENGTH = 2048


def load_config(document: dict[str, Any], source: str | None) -> Any:
    """`source` is where the model's own code lies, if that may run."""
    options = {key: value for key, value in document.items() if key != "quantization_config"}
    kind = options.pop("model_type")
    if kind in transformers.CONFIG_MAPPING:
        config = transformers.AutoConfig.for_model(kind, **options)
    elif "auto_map" not in document:
        raise InputError(
            f"transformers {transformers.__version__} has no model_type {kind!r}; check its "
            "spelling, or install a newer transformers"
        )
    elif source is None:
        raise InputError(
            f"model_type {kind!r} needs code from the model's repository; if you trust it, run "
            "`shardsim trace MODEL -o FILE --trust-remote-code` and name FILE as the model"
        )
    else:
        config = transformers.AutoConfig.from_pretrained(source, trust_remote_code=True)
    config.use_cache = config.get_text_config().use_cache = False
    return config


def choose_task(config: Any, head: str | None) -> str:
    def offers(task: str) -> bool:
        auto = f"AutoModelFor{task}"
        own = getattr(config, "auto_map", None) or {}
        return auto in own or type(config) in getattr(transformers, auto)._model_mapping

    offered = [task for task in TASKS if head in (None, TASKS[task]) and offers(task)]
    if not offered:
        raise InputError(
            f"transformers has no {head or 'trainable'} head for {config.model_type}; trace it as "
            "file.py:function, with inputs and a loss of your own"
        )
    named = [task for task in offered if f"For{task}" in str(config.architectures)]
    return offered[0] if head or not named else named[0]


def text_inputs(task: str, batch: int, length: int, target_length: int) -> dict[str, Any]:
    shapes: dict[str, tuple[int, ...]] = {"input_ids": (batch, length)}
    if task == "QuestionAnswering":
        shapes |= {"start_positions": (batch,), "end_positions": (batch,)}
    elif task == "SequenceClassification":
        shapes["labels"] = (batch,)
    else:
        shapes["labels"] = (batch, target_length or length)
    return {key: torch.full(shape, TOKEN if shape[1:] else 0) for key, shape in shapes.items()}


def pixels(config: Any, batch: int, dtype: torch.dtype) -> Any:
    side = getattr(config, "image_size", 224)
    sides = side if isinstance(side, list | tuple) else (side, side)
    return torch.empty(batch, getattr(config, "num_channels", 3), *sides, dtype=dtype)


def inputs_for(task: str, config: Any, batch: int, length: int, dtype: torch.dtype) -> Any:
    if task == "ImageClassification":
        return {"pixel_values": pixels(config, batch, dtype), "labels": torch.full((batch,), 0)}
    if task == "ZeroShotImageClassification":
        images = pixels(config.vision_config, batch, dtype)
        ids = torch.full((batch, length), TOKEN)
        return {"input_ids": ids, "pixel_values": images, "return_loss": True}
    frames = 2 * config.max_source_positions  # The encoder's convolutions halve them.
    features = torch.empty(batch, config.num_mel_bins, frames, dtype=dtype)
    return {"input_features": features, "labels": torch.full((batch, length), TOKEN)}


def learned_positions(model: nn.Module, text: Any) -> int:
    """The longest sequence that a table of positions allows; 0 if there is no such table."""
    limit = next((n for key in POSITION_KEYS if (n := getattr(text, key, None))), 0)
    tables = (m.num_embeddings for m in model.modules() if isinstance(m, nn.Embedding))
    return int(limit) if any(limit <= rows <= limit + 2 for rows in tables) else 0


def from_transformers(
    document: dict[str, Any], name: str, source: str | None, head: str | None, target_length: int
) -> Subject:
    transformers.logging.set_verbosity_error()
    config = load_config(document, source)
    task, text = choose_task(config, head), config.get_text_config()
    if task == "SequenceClassification" and getattr(text, "pad_token_id", None) is None:
        text.pad_token_id = 0  # Decoders need one to find each sample's last token.
    if not config.is_encoder_decoder:
        target_length = 0

    def build(dtype: torch.dtype, attention: str, _: Values) -> nn.Module:
        chosen: Any = "eager" if attention == ANY_ATTENTION else attention
        if getattr(config, "audio_config", None):  # No sound is traced, and few encoders have sdpa.
            chosen = dict.fromkeys(["", *config.sub_configs], chosen) | {"audio_config": "eager"}
        with no_init_weights():
            model = getattr(transformers, f"AutoModelFor{task}").from_config(
                config,
                dtype=dtype,
                attn_implementation=chosen,
                trust_remote_code=source is not None,
            )
        model.tie_weights()
        return model

    def inputs(batch: int, length: int, dtype: torch.dtype, _: Values) -> Inputs:
        if "Image" in task and task != "ImageTextToText" or task == "SpeechSeq2Seq":
            return (), inputs_for(task, config, batch, length, dtype)
        return (), text_inputs(task, batch, length, target_length)

    with fake_tensors() as values:
        model = build(torch.float32, ANY_ATTENTION, values)
    has_length = task != "ImageClassification"
    longest = learned_positions(model, text) if has_length else 0
    windows = [getattr(text, key, None) for key in WINDOW_KEYS]
    facts = {"model_type": config.model_type, "head": TASKS[task], "target_length": target_length}
    facts["hidden_size"] = getattr(text, "hidden_size", None)
    if task in ("CausalLM", "ImageTextToText", "MaskedLM", "Seq2SeqLM"):
        facts["vocab_size"] = text.vocab_size
    kept = ("dtype", "torch_dtype", "quantization_config")
    facts |= {key: document[key] for key in kept if document.get(key)}
    subject = Subject(
        name=name,
        build=build,
        inputs=inputs,
        attentions=("sdpa", "eager") if model._supports_sdpa else (ANY_ATTENTION,),
        length=min(longest or USUAL_LENGTH, USUAL_LENGTH) if has_length else 0,
        longest=longest,
        windows=tuple(window for window in windows if isinstance(window, int)),
        predicts_tokens=TASKS[task] == "causal_lm",
        facts=facts,
    )
    if any("conv1d" in child for child, _ in model.named_modules()):
        subject.warnings.append(
            "its scans run as transformers' PyTorch code; with mamba-ssm or flash-linear-attention "
            "installed they take less memory and time"
        )
    return subject
