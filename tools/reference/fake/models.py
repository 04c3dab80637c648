"""Builds a scenario's model from transformers, peft and torchvision, with a batch for it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import peft
import torch
import torch.nn.functional as F
import torchvision
import transformers
import yaml
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from reference.fake.images import add_images, freeze_vision
from reference.fake.layers import Network
from shardsim.tracing.request import from_function, subject_of
from shardsim.tracing.subject import Subject
from shardsim.tracing.values import Values, tensors_in

Json = dict[str, Any]
PRESETS = Path(__file__).parents[3] / "models"
HEADS = {
    "causal_lm": "AutoModelForCausalLM",
    "masked_lm": "AutoModelForMaskedLM",
    "classification": "AutoModelForSequenceClassification",
    "question_answering": "AutoModelForQuestionAnswering",
}
USUAL_HEADS = {
    "bert": "AutoModelForMaskedLM",
    "roberta": "AutoModelForMaskedLM",
    "modernbert": "AutoModelForMaskedLM",
    "deberta-v2": "AutoModelForMaskedLM",
    "distilbert": "AutoModelForMaskedLM",
    "t5": "AutoModelForSeq2SeqLM",
    "vit": "AutoModelForImageClassification",
}


@dataclass
class ModelAndBatch:
    """A model, and how to call it once a framework has wrapped it."""

    model: nn.Module
    blocks: list[nn.Module]  # what FSDP wraps one by one
    batch: dict[str, Tensor]
    loss: Callable[[nn.Module, dict[str, Tensor]], Tensor]


def weight_dtype(workload: Json) -> torch.dtype:
    return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(workload["precision"], torch.float32)


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


def checkpoint_interval(workload: Json) -> int:
    """Every how many blocks one is checkpointed; 0 for none."""
    setting = workload.get("checkpointing", "none")
    return int(setting["every"]) if isinstance(setting, dict) else {"none": 0, "full": 1}[setting]


def build(spec: Json | str, workload: Json, values: Values | None) -> ModelAndBatch:
    """`values` is given on fake tensors."""
    fake = values is not None
    if spec == "resnet50":
        return torchvision_resnet(workload)
    if isinstance(spec, str) and ".py:" in spec:
        built = as_traced(from_function(*spec.rsplit(":", 1)), workload, values)
    elif isinstance(spec, str):
        return build(yaml.safe_load((PRESETS / f"{spec}.yaml").read_text()), workload, values)
    elif "_class_name" in spec or spec.get("model_type") == "whisper":
        built = as_traced(subject_of({"name": "model", "config": spec}), workload, values)
    elif "model_type" in spec:
        built = transformer(spec, workload, fake)
    else:
        built = layer_graph(spec, workload)
    if "lora" in workload:
        frozen = [name for name, module in built.model.named_modules() if is_frozen(module)]
        built.model = with_adapters(built.model, workload["lora"], frozen)
    return built


def image_batch(workload: Json) -> dict[str, Tensor]:
    size = workload["micro_batch"]
    return {
        "pixel_values": torch.randn(size, *workload["input_shape"], dtype=weight_dtype(workload)),
        "labels": torch.zeros(size, dtype=torch.long),
    }


def torchvision_resnet(workload: Json) -> ModelAndBatch:
    """torchvision's own code, which checks the preset that describes it."""
    if checkpoint_interval(workload):
        raise ValueError("torchvision's resnet50 has no checkpointing")
    with default_dtype(weight_dtype(workload)):
        model = torchvision.models.resnet50()
    blocks = [m for m in model.modules() if isinstance(m, torchvision.models.resnet.Bottleneck)]
    return ModelAndBatch(
        model,
        blocks,
        image_batch(workload),
        lambda m, b: F.cross_entropy(m(b["pixel_values"]), b["labels"]),
    )


def as_traced(subject: Subject, workload: Json, values: Values | None) -> ModelAndBatch:
    """A model that takes no plain tokens, with the inputs and the loss that tracing gives it."""
    if values is None:
        raise ValueError("this model is built on fake tensors only")
    dtype = weight_dtype(workload)
    model = subject.build(dtype, workload.get("attention", "sdpa"), values)
    if checkpoint_interval(workload):
        enable = getattr(model, "enable_gradient_checkpointing", None)
        enable() if enable else model.gradient_checkpointing_enable({"use_reentrant": False})
    args, kwargs = subject.inputs(
        workload["micro_batch"], workload.get("seq_len", subject.length), dtype, values
    )
    batch = {str(i): tensor for i, tensor in enumerate(tensors_in((args, kwargs)))}
    classes = getattr(model, "_no_split_modules", None) or ()
    blocks = [m for m in model.modules() if type(m).__name__ in classes]
    return ModelAndBatch(model, blocks, batch, lambda m, _: subject.loss_of(m(*args, **kwargs)))


def layer_graph(document: Json, workload: Json) -> ModelAndBatch:
    with default_dtype(weight_dtype(workload)):
        size = workload["micro_batch"]
        if "tokens" in document["input"]:
            sample = torch.full((size, workload.get("seq_len", document["input"]["tokens"])), 5)
        else:
            sample = torch.randn(size, *workload.get("input_shape", document["input"]["shape"]))
        network = Network(
            document, sample, checkpoint_interval(workload), workload.get("attention", "sdpa")
        )
        batch = {"input": sample, "target": network.make_target()}
    return ModelAndBatch(
        network, network.blocks(), batch, lambda m, b: network.loss(m(b["input"]), b["target"])
    )


def transformer(document: Json, workload: Json, fake: bool) -> ModelAndBatch:
    options = dict(document)
    kind = options.pop("model_type")
    config = transformers.AutoConfig.for_model(kind, **{"use_cache": False, **options})
    head = workload.get("head") if kind != "vit" else None
    auto_class = HEADS[head] if head else USUAL_HEADS.get(kind, HEADS["causal_lm"])
    config.get_text_config().use_cache = False
    if multimodal := "vision_config" in document:
        auto_class = "AutoModelForImageTextToText"
    if head == "classification" and config.pad_token_id is None:
        config.pad_token_id = 0  # decoders need one to find each sample's last token
    attention = workload["attention"]
    if document.get("audio_config"):  # It has no sdpa, and falls back when none is named.
        attention = {"text_config": attention, "vision_config": attention, "audio_config": "eager"}
    with no_init_weights() if fake else nullcontext():
        model = getattr(transformers, auto_class).from_config(
            config, dtype=weight_dtype(workload), attn_implementation=attention
        )
    model.tie_weights()
    if interval := checkpoint_interval(workload):
        model.gradient_checkpointing_enable({"use_reentrant": False}, every_n_layers=interval)
    blocks = [m for m in model.modules() if isinstance(m, transformers.GradientCheckpointingLayer)]
    batch = image_batch(workload) if kind == "vit" else token_batch(workload)
    if multimodal and workload.get("freeze_vision", True):
        freeze_vision(model)
    if "images" in workload:
        add_images(batch, config, workload["images"], weight_dtype(workload))
    return ModelAndBatch(model, blocks, batch, lambda m, b: m(**b).loss)


def token_batch(workload: Json) -> dict[str, Tensor]:
    """Full-length samples with no attention mask."""
    size: int = workload["micro_batch"]
    length: int = workload["seq_len"]
    shapes: dict[str, tuple[int, ...]] = {"input_ids": (size, length)}
    if workload.get("head") == "question_answering":
        shapes |= {"start_positions": (size,), "end_positions": (size,)}
    elif workload.get("head") == "classification":
        shapes["labels"] = (size,)
    elif workload.get("mode") != "generate":
        shapes["labels"] = (size, int(workload.get("target_len", length)))
    return {key: torch.full(shape, 1 if len(shape) == 1 else 5) for key, shape in shapes.items()}


def is_frozen(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) and not module.weight.requires_grad


def with_adapters(model: nn.Module, lora: Json, exclude: Sequence[str] = ()) -> nn.Module:
    adapters = peft.LoraConfig(
        r=lora["rank"],
        target_modules=lora["targets"],
        lora_dropout=lora.get("dropout", 0.0),
        exclude_modules=list(exclude) or None,
    )
    return peft.get_peft_model(
        model, adapters, autocast_adapter_dtype=lora.get("dtype", "fp32") == "fp32"
    )
