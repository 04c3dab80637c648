"""Describes an operator's call as the kernels that the simulator times."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import torch
from torch import Tensor

from shardsim.tracing.cuda_operators import flops_of
from shardsim.tracing.values import tensors_in

MATMULS = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1, "_grouped_mm": 0}  # The first operand.
REDUCTIONS = ("sum", "mean", "norm", "softmax", "loss", "max", "min", "topk", "sort", "var", "std")
GATHERS = ("embedding", "index", "gather", "scatter", "cat", "stack", "pad", "pool", "upsample")
ROW_LOOKUPS = ("embedding", "index", "index_select", "gather")
VECTOR_LOAD = 16


@dataclass(frozen=True)
class Kernel:
    """As `Kernel` in sim/base/work.hpp, with the tensors that it makes."""

    name: str
    kind: str
    dtype: torch.dtype
    outputs: tuple[Tensor, ...]
    bytes: int
    flops: int = 0
    shape: tuple[int, int, int, int] = (0, 0, 0, 0)  # batch, m, n, k
    counted_per_executed: int = 1  # 2 under a causal mask.
    aligned: bool = True
    workspace: int = 0


def bytes_of(tensors: list[Tensor]) -> int:
    """A broadcast dimension counts once."""
    return sum(
        t.element_size() * prod(n for n, step in zip(t.shape, t.stride(), strict=True) if step)
        for t in tensors
    )


def kind_of(name: str, tensors: list[Tensor]) -> str:
    if any(word in name for word in GATHERS):
        return "strided"
    if any(word in name for word in REDUCTIONS) and not name.startswith("clamp"):
        return "reduction"
    layouts = {(t.shape, t.stride()) for t in tensors if t.dim()}
    return "pointwise" if len(layouts) <= 1 else "strided"


def matmul(kernel: Kernel, args: Any) -> Kernel:
    a, b = args[MATMULS[kernel.name] :][:2]
    m, n, k = a.size(-2), b.size(-1), a.size(-1)
    batch = a.size(0) if a.dim() == 3 else 1
    if kernel.name == "_grouped_mm":  # The groups divide the rows, or in a weight gradient, k.
        batch = args[2].size(0)
        m, k = (-(-m // batch), k) if b.dim() == 3 else (m, -(-k // batch))
    rows = [x.size(-1 if x.stride(-1) == 1 else -2) for x in (a, b)]
    aligned = all(row * a.element_size() % VECTOR_LOAD == 0 for row in (*rows, n))
    return replace(kernel, kind="matmul", shape=(batch, m, n, k), aligned=aligned)


def attention(kernel: Kernel, func: Any, args: Any, kwargs: Any) -> Kernel:
    named = dict(zip((a.name for a in func._schema.arguments), args, strict=False)) | kwargs
    q, k, v = named["query"], named["key"], named["value"]
    kernel = replace(
        kernel,
        kind="attention",
        dtype=q.dtype,
        shape=(q.size(0) * q.size(1), q.size(2), k.size(2), q.size(3)),
        counted_per_executed=2 if named.get("is_causal") else 1,
    )
    if not kernel.name.endswith("backward"):
        return kernel
    # dQ accumulates in fp32, and grouped heads get dK and dV each.
    groups = q.size(1) // k.size(1)
    expanded = groups * bytes_of([k, v]) if groups > 1 else 0
    return replace(kernel, kind="attention_backward", workspace=4 * q.numel() + expanded)


def convolution(kernel: Kernel, x: Tensor, weight: Tensor, y: Tensor, rest: Any) -> Kernel:
    """As its implicit matmul. `rest` holds the arguments from `transposed` on."""
    transposed, _, groups = rest[:3]
    positions = x.size(0) * prod((x if transposed else y).shape[2:])
    shape = (groups, positions, weight.size(0) // groups, prod(weight.shape[1:]))
    return replace(kernel, kind="convolution", shape=shape)


def convolution_gradients(kernel: Kernel, func: Any, args: Any, result: Any) -> list[Kernel]:
    """One kernel for each gradient, so that a frozen weight's can be left out."""
    grad, x, weight = args[:3]
    whole = convolution(kernel, x, weight, grad, args[7:])
    groups, positions, filters, taps = whole.shape
    kernels = []
    for which, output in enumerate(result):
        if output is None or not args[10][which]:
            continue
        mask = [which == other for other in range(3)]
        flops = flops_of(func, (*args[:10], mask), {}, result)
        part = replace(whole, outputs=(output,), flops=flops, bytes=bytes_of([grad, x, weight]))
        if which == 1:  # FlopCounterMode counts this product as if there were one group.
            shape = (groups, filters, taps, positions)
            part = replace(part, shape=shape, counted_per_executed=groups)
        elif which == 2:
            part = Kernel("sum", "reduction", kernel.dtype, (output,), bytes_of([grad]))
        kernels.append(part)
    return kernels


def kernels_of(func: Any, args: Any, kwargs: Any, result: Any) -> list[Kernel]:
    name: str = func._overloadpacket.__name__
    inputs, outputs = tensors_in((args, kwargs)), tensors_in(result)
    touched = [*outputs, *outputs, *inputs[1:]] if name in ROW_LOOKUPS else [*inputs, *outputs]
    if name.endswith("_like") or name.startswith("new_"):
        touched = outputs
    kernel = Kernel(
        name=name,
        kind="none" if "empty" in name else kind_of(name, touched),
        dtype=(outputs or inputs)[0].dtype,
        outputs=tuple(outputs),
        bytes=bytes_of(touched),
        flops=flops_of(func, args, kwargs, result),
    )
    if name in MATMULS:
        return [matmul(kernel, args)]
    if name.startswith("_scaled_dot_product"):
        return [attention(kernel, func, args, kwargs)]
    if name == "convolution":
        return [convolution(kernel, args[0], args[1], result, args[6:])]
    if name == "convolution_backward":
        return convolution_gradients(kernel, func, args, result)
    if name == "_softmax_backward_data":  # CUDA's starts with `grad * output`.
        return [replace(kernel, workspace=bytes_of(outputs))]
    return [kernel]
