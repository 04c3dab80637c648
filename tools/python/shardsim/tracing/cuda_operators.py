"""The operators for which CUDA saves other tensors than the CPU does."""

from __future__ import annotations

import logging
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)  # It misses Triton aloud.
from torch.utils.flop_counter import flop_registry

aten = torch.ops.aten
HALVES = (torch.bfloat16, torch.float16)
NORMS = (aten.native_layer_norm, aten.native_batch_norm)


def fake_result(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs an operator on fake tensors, with CUDA's result where the shape function differs."""
    if func._overloadpacket is aten._grouped_mm:  # Its shape function takes only bf16.
        a, b = args[:2]
        groups = () if max(a.dim(), b.dim()) == 3 else (args[2].size(0),)
        return a.new_empty(*groups, a.size(-2), b.size(-1))
    result = func(*args, **kwargs)
    if func._overloadpacket in NORMS:  # CUDA keeps the statistics in fp32.
        return result[0], result[1].float(), result[2].float()
    return result


def flops_of(func: Any, args: Any, kwargs: Any, result: Any) -> int:
    """By FlopCounterMode's formulas. In a grouped matmul each row meets one group's matrix."""
    if func._overloadpacket is aten._grouped_mm:
        return int(2 * args[0].size(-2) * args[0].size(-1) * args[1].size(-1))
    formula = flop_registry.get(func._overloadpacket)
    return int(formula(*args, **kwargs, out_val=result)) if formula else 0


def cuda_rms_norm(
    x: Tensor, shape: list[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """CUDA has one kernel, which saves its input; the CPU composes several."""
    if weight is not None and weight.dtype != x.dtype:
        return aten.rms_norm.default.decompose(x, shape, weight, eps)
    return aten._fused_rms_norm(x, shape, weight, eps)[0]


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
    fusable = q.dim() == 4 and q.dtype != torch.float64
    missing = -q.size(-1) % 8
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, torch.scalar_tensor(float("-inf"), dtype=q.dtype))
    same_heads = fusable and q.size(1) == k.size(1)
    flash_sizes = fusable and q.size(-1) == v.size(-1) <= 256 and (same_heads or enable_gqa)
    if mask is None and q.dtype in HALVES and flash_sizes:
        used.add("flash")
        if missing:
            q, k, v = (F.pad(x, (0, missing)) for x in (q, k, v))
        out = aten._scaled_dot_product_flash_attention(q, k, v, dropout_p, is_causal, scale=scale)
        return out[0][..., :-missing] if missing else out[0]
    aligned = q.size(-1) * q.element_size() % 16 == 0
    if same_heads and aligned and (mask is None or mask.stride(-1) == 1):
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
