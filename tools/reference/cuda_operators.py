"""The operators for which CUDA saves other tensors than the CPU does."""

from __future__ import annotations

import torch
import torch.nn.functional as F
from torch import Tensor

aten = torch.ops.aten
HALVES = (torch.bfloat16, torch.float16)


def cuda_dropout(x: Tensor, p: float, train: bool) -> Tensor:
    """CUDA saves a one-byte mask; the CPU saves noise in the input's dtype."""
    return torch.native_dropout(x, p, True)[0] if train and p > 0 else x


def cuda_softmax(x: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
    """CUDA's kernel widens fp16 as it reads; any other change of dtype is a copy first."""
    widens = x.dtype == torch.float16 and dtype == torch.float32
    return aten._softmax(x if widens or dtype is None else x.to(dtype), dim, widens)


def cuda_sdpa(
    used: set[str], q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None = None,
    dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:  # fmt: skip
    """Calls the first CUDA operator that accepts the inputs: flash, memory-efficient, math."""
    if q.size(-1) % 8:
        raise ValueError("sdpa needs a head size that is a multiple of 8")
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, torch.scalar_tensor(float("-inf"), dtype=q.dtype))
    same_heads = q.size(1) == k.size(1)
    flash_sizes = q.size(-1) == v.size(-1) <= 256 and (same_heads or enable_gqa)
    if mask is None and q.dtype in HALVES and flash_sizes:
        used.add("flash")
        return aten._scaled_dot_product_flash_attention(q, k, v, dropout_p, is_causal, scale=scale)[
            0
        ]
    if same_heads and (mask is None or mask.stride(-1) == 1):
        used.add("efficient")
        if mask is not None:
            if any(stride % 8 for stride in mask.stride()[:-1]):
                mask = F.pad(mask, (0, 8 - mask.size(-1) % 8))[..., : mask.size(-1)]
            mask = mask.expand(*q.shape[:3], k.size(2))
        needs_grad = torch.is_grad_enabled() and any(t.requires_grad for t in (q, k, v))
        return aten._scaled_dot_product_efficient_attention(
            q, k, v, mask, needs_grad, dropout_p, is_causal, scale=scale
        )[0]
    used.add("math")
    return aten._scaled_dot_product_attention_math(
        q, k, v, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]
