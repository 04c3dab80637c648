"""A subject from the config of a diffusers denoiser: a UNet or a diffusion transformer."""

from __future__ import annotations

from inspect import signature
from typing import Any

import diffusers
import torch
from torch import nn

from shardsim.errors import InputError
from shardsim.tracing.fake_tensors import default_dtype, fake_tensors
from shardsim.tracing.subject import Inputs, Subject, mean_squared_error
from shardsim.tracing.values import Values

# Where configs give the width of the text encoder's output, and the tokens that go with it: T5's
# for transformers, and CLIP's for UNets.
TEXT_WIDTHS = {"joint_attention_dim": 512, "caption_channels": 512, "cross_attention_dim": 77}
USUAL_PATCHES = 4096  # An image of 1024 x 1024.
STEP = 5


def text_shape(config: Any) -> tuple[int, int] | None:
    for key, tokens in TEXT_WIDTHS.items():
        if isinstance(width := config.get(key), int):
            return tokens, width
    return None


def denoiser_inputs(config: Any, takes: Any, batch: int, length: int) -> dict[str, Any]:
    """`takes` names the arguments of its forward. With `img_ids`, latents are a row of patches."""
    text = text_shape(config)
    if "img_ids" in takes and text:
        latents = torch.empty(batch, length, config.in_channels)
        inputs = {"img_ids": torch.empty(length, 3), "txt_ids": torch.empty(text[0], 3)}
        inputs["timestep"] = torch.empty(batch)
    else:
        side = config.sample_size
        sides = side if isinstance(side, list | tuple) else (side, side)
        latents = torch.empty(batch, config.in_channels, *sides)
        inputs = {"timestep": torch.full((batch,), STEP)}
    inputs["sample" if "sample" in takes else "hidden_states"] = latents
    if text:
        inputs["encoder_hidden_states"] = torch.empty(batch, *text)
    if width := config.get("pooled_projection_dim"):
        inputs["pooled_projections"] = torch.empty(batch, width)
    if config.get("guidance_embeds"):
        inputs["guidance"] = torch.empty(batch)
    if config.get("num_class_embeds") or (config.get("num_embeds_ada_norm") and not text):
        inputs["class_labels"] = torch.full((batch,), STEP)
    if config.get("addition_embed_type") == "text_time":  # SDXL: six sizes, and pooled text.
        width = config.projection_class_embeddings_input_dim - 6 * config.addition_time_embed_dim
        added = {"text_embeds": torch.empty(batch, width), "time_ids": torch.empty(batch, 6)}
        return inputs | {"added_cond_kwargs": added}
    return inputs


def from_diffusers(document: dict[str, Any], name: str) -> Subject:
    diffusers.logging.set_verbosity_error()
    kind = document["_class_name"]
    model_class: Any = getattr(diffusers, str(kind), None)
    if diffusers.ModelMixin not in getattr(model_class, "__mro__", ()):
        raise InputError(
            f"diffusers {diffusers.__version__} has no model {kind!r}; give the config.json in a "
            "pipeline's transformer or unet folder"
        )
    options = {key: value for key, value in document.items() if key != "quantization_config"}

    def build(dtype: torch.dtype, _: str, values: Values) -> nn.Module:
        with default_dtype(dtype):
            return model_class.from_config(options)

    with fake_tensors() as values:
        config = build(torch.float32, "", values).config
    takes = signature(model_class.forward).parameters
    if "timestep" not in takes or not ("img_ids" in takes or config.get("sample_size")):
        raise InputError(
            f"the inputs of {kind} are not known; trace it as file.py:function, with your own"
        )

    def inputs(batch: int, length: int, dtype: torch.dtype, _: Values) -> Inputs:
        with default_dtype(dtype):
            return (), denoiser_inputs(config, takes, batch, length)

    warnings = ["the text encoders and the VAE are left out, as if their outputs were cached"]
    if text := text_shape(config):
        warnings.append(f"prompts are taken to have {text[0]} tokens")
    return Subject(
        name=name,
        build=build,
        inputs=inputs,
        loss=mean_squared_error,
        length=USUAL_PATCHES if "img_ids" in takes else 0,
        facts={"_class_name": kind},
        warnings=warnings,
    )
