"""Adds images to a batch of tokens, as each vision-language model's processor lays them out."""

from __future__ import annotations

from math import ceil
from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.gemma4.image_processing_gemma4 import get_aspect_ratio_preserving_size
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

from shardsim.tracing import values

# The shapes of a batch of images, and the tokens of each.
Pixels = tuple[dict[str, Tensor], int]
ENCODERS = ("visual", "vision_tower", "vision_model", "audio_tower")
GEMMA4_TOKENS = 280
# Gemma 4's pooler derives a mask from an fp32 matrix of patches by tokens, so its values must be known.
values.MOST_REAL_BYTES = 1 << 25


def freeze_vision(model: nn.Module) -> None:
    """As LLaMA-Factory's `freeze_vision_tower`: a projector outside the encoder still trains."""
    for name, module in model.named_modules():
        if name.rpartition(".")[2] in ENCODERS or hasattr(module, "patch_dense"):
            module.requires_grad_(False)


def qwen(config: Any, count: int, height: int, width: int) -> Pixels:
    vision = config.vision_config
    patch, merge = vision.patch_size, vision.spatial_merge_size
    rows, columns = (side // patch for side in smart_resize(height, width, patch * merge, 1, 2**40))
    pixels = torch.empty(count * rows * columns, 3 * vision.temporal_patch_size * patch**2)
    grid = torch.tensor([[1, rows, columns]] * count)
    return {"pixel_values": pixels, "image_grid_thw": grid}, rows * columns // merge**2


def square(config: Any, count: int, height: int, width: int) -> Pixels:
    side = config.vision_config.image_size
    tokens = getattr(config, "mm_tokens_per_image", (side // config.vision_config.patch_size) ** 2)
    return {"pixel_values": torch.empty(count, 3, side, side)}, tokens


def tiled(config: Any, count: int, height: int, width: int) -> Pixels:
    side = config.vision_config.image_size
    tiles = ceil(height / side) * ceil(width / side)
    tiles += tiles > 1
    pixels, patches = square(config, count * tiles, side, side)
    return pixels, tiles * patches // 4


def pixtral(config: Any, count: int, height: int, width: int) -> Pixels:
    token = config.vision_config.patch_size * config.spatial_merge_size
    shrink = max(
        height / config.vision_config.image_size, width / config.vision_config.image_size, 1
    )
    sides = [ceil(int(side / shrink) / token) * token for side in (height, width)]
    images = {
        "pixel_values": torch.empty(count, 3, *sides),
        "image_sizes": torch.tensor([sides] * count),
    }
    return images, sides[0] * sides[1] // token**2


def gemma4(config: Any, count: int, height: int, width: int) -> Pixels:
    patch, pooled = config.vision_config.patch_size, config.vision_config.pooling_kernel_size
    slots = GEMMA4_TOKENS * pooled**2
    height, width = get_aspect_ratio_preserving_size(height, width, patch, slots, pooled)
    tokens = height * width // (patch * pooled) ** 2
    if config.model_type == "gemma4_unified":
        patch, slots = patch * pooled, GEMMA4_TOKENS
    places = [[x, y] for y in range(height // patch) for x in range(width // patch)]
    positions = torch.tensor([places + [[-1, -1]] * (slots - len(places))] * count)
    return {
        "pixel_values": torch.empty(count, slots, 3 * patch**2),
        "image_position_ids": positions,
    }, tokens


# Each with the name under which the model takes the marks of image tokens, if it does.
LAYOUTS = {
    "gemma3": (square, "token_type_ids"),
    "gemma4": (gemma4, "mm_token_type_ids"),
    "gemma4_unified": (gemma4, "mm_token_type_ids"),
    "llama4": (tiled, None),
    "llava": (square, None),
    "mistral3": (pixtral, None),
}


def add_images(
    batch: dict[str, Tensor], config: Any, images: dict[str, int], dtype: torch.dtype
) -> None:
    layout, marks = LAYOUTS.get(config.model_type, (qwen, "mm_token_type_ids"))
    ids, each = batch["input_ids"], images.get("per_sample", 1)
    pixels, tokens = layout(config, ids.size(0) * each, images["height"], images["width"])
    batch |= pixels | {"pixel_values": pixels["pixel_values"].to(dtype)}
    for start in range(1, each * (tokens + 1), tokens + 1):  # One token of text lies between them.
        ids[:, start : start + tokens] = config.image_token_id
    if marks:
        batch[marks] = (ids == config.image_token_id).long()
