"""Builds or loads a scenario's model as its script would."""

from __future__ import annotations

import json
import tempfile
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

import peft
import torch
import transformers
from torch import nn

from reference.counting.device import GPU, nothing
from reference.counting.settings import DTYPES, Json, Settings

AUTO_MODELS = {
    "causal_lm": transformers.AutoModelForCausalLM,
    "classification": transformers.AutoModelForSequenceClassification,
}
DTYPE_ARGUMENT = "torch_dtype" if transformers.__version__.startswith("4.") else "dtype"
SAFETENSORS_DTYPES = {torch.bfloat16: "BF16", torch.float16: "F16", torch.float32: "F32"}

# From version 5 on, transformers may fetch kernels from the Hub. Its own modules are what we measure.
transformers.PreTrainedModel.set_use_kernels = nothing


def config_of(settings: Settings) -> Any:
    keys = dict(settings.model)
    if settings.workload["use_cache"] is not None:
        keys["use_cache"] = settings.workload["use_cache"]
    elif settings.trainer == "none":
        keys["use_cache"] = False
    return transformers.AutoConfig.for_model(keys.pop("model_type"), **keys)


def write_empty_checkpoint(settings: Settings, folder: Path) -> None:
    """A sparse safetensors file of zeros, which takes no disk."""
    config, dtype = config_of(settings), DTYPES[settings.strategy["checkpoint_dtype"]]
    with torch.device("meta"):
        model = AUTO_MODELS[settings.workload["head"]].from_config(
            config, **{DTYPE_ARGUMENT: dtype}
        )
    model.tie_weights()
    header: Json = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, weight in model.named_parameters():
        start, end = end, end + weight.numel() * dtype.itemsize
        header[name] = {"dtype": SAFETENSORS_DTYPES[dtype], "shape": list(weight.shape),
                        "data_offsets": [start, end]}  # fmt: skip
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(8 + len(text) + end)
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)


class Checkpoint:
    """The stored model. Make it before anything that changes how transformers builds models."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.auto_model = AUTO_MODELS[settings.workload["head"]]
        self.folder = tempfile.TemporaryDirectory()
        write_empty_checkpoint(settings, Path(self.folder.name))
        self.arguments = {
            DTYPE_ARGUMENT: settings.load_dtype,
            "attn_implementation": settings.workload["attention"],
        }

    def load(self) -> nn.Module:
        with self.folder as folder:
            model = self.auto_model.from_pretrained(folder, **self.arguments)
        return model.to(GPU) if self.settings.strategy["init"] == "device" else model

    def build(self, place: AbstractContextManager[Any]) -> nn.Module:
        """The model from its config alone, made under `place`."""
        self.folder.cleanup()
        with place, ExitStack() as stack:
            stack.enter_context(patch.object(transformers.PreTrainedModel, "init_weights", nothing))
            for name in ("normal_", "uniform_", "kaiming_uniform_"):
                stack.enter_context(patch.object(nn.init, name, lambda tensor, *_a, **_k: tensor))
            model = self.auto_model.from_config(config_of(self.settings), **self.arguments)
        model.tie_weights()
        return model

    def model(self, sharded_place: AbstractContextManager[Any]) -> nn.Module:
        """As `strategy.init` says, with its checkpointing and adapters."""
        settings = self.settings
        model = self.build(sharded_place) if settings.strategy["init"] == "sharded" else self.load()
        if settings.workload["checkpointing"] == "full":
            model.gradient_checkpointing_enable(checkpointing_arguments(settings))
        elif settings.workload["checkpointing"] != "none":
            raise ValueError("cannot measure checkpointing other than full")
        return with_adapters(model, settings).train(settings.trains)


def checkpointing_arguments(settings: Settings) -> Json | None:
    reentrant = settings.workload["reentrant"]
    return None if reentrant is None else {"use_reentrant": reentrant}


def with_adapters(model: nn.Module, settings: Settings) -> nn.Module:
    if not (lora := settings.workload["lora"]):
        return model
    config = peft.LoraConfig(
        r=lora.get("rank", 8),
        target_modules=lora.get("targets", ["q_proj", "v_proj"]),
        lora_dropout=lora.get("dropout", 0.0),
        modules_to_save=lora.get("modules_to_save"),
        task_type="SEQ_CLS" if settings.workload["head"] == "classification" else "CAUSAL_LM",
    )
    in_fp32 = lora.get("dtype", "fp32") == "fp32"
    return peft.get_peft_model(model, config, autocast_adapter_dtype=in_fp32)


def layer_classes(model: nn.Module) -> set[type]:
    names = {
        name for part in model.modules() for name in getattr(part, "_no_split_modules", None) or ()
    }
    return {type(part) for part in model.modules() if type(part).__name__ in names}


def batch_of(settings: Settings, samples: int, device: torch.device) -> dict[str, torch.Tensor]:
    ids = torch.full((samples, settings.workload["seq_len"]), 5, device=device)
    batch = {"input_ids": ids, "labels": ids.clone()}
    if settings.workload["padding"]:
        mask = torch.ones(ids.shape, dtype=torch.long)
        mask[-1, -1] = 0
        batch["attention_mask"] = mask.to(device)
    return batch
