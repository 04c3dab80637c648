"""Makes PyTorch on the CPU choose the operators, and keep the tensors, that it does on CUDA."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor

from shardsim.tracing.cuda_operators import (
    HALVES,
    aten,
    cuda_dropout,
    cuda_rms_norm,
    cuda_sdpa,
    cuda_softmax,
)

# From ATen/autocast_mode.h: the part of CUDA's fp32 lists that the CPU's lacks and models use.
CUDA_CASTS_INPUTS = ("exp", "log", "log1p", "reciprocal", "rsqrt", "pow.Tensor_Scalar",
                     "pow.Tensor_Tensor", "pow.Scalar", "softplus", "layer_norm", "group_norm",
                     "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d",
                     "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d",
                     "upsample_bicubic2d")  # fmt: skip
CUDA_SETS_DTYPE = ("softmax.int", "log_softmax.int", "cumsum", "sum", "sum.dim_IntList")


def autocast_to_fp32(name: str, *args: Any, **kwargs: Any) -> Tensor:
    packet, _, overload = name.partition(".")
    op = getattr(getattr(aten, packet), overload or "default")
    with torch._C._ExcludeDispatchKeyGuard(
        torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU)
    ):
        if name in CUDA_CASTS_INPUTS:
            args = tuple(a.float() if getattr(a, "dtype", None) in HALVES else a for a in args)
        elif args[0].dtype in HALVES and not any(
            isinstance(a, torch.dtype) for a in (*args, *kwargs.values())
        ):
            kwargs["dtype"] = torch.float32
        return op(*args, **kwargs)


@contextmanager
def cuda_behaviour(fake: bool) -> Iterator[set[str]]:
    """Makes CPU tensors save what CUDA tensors save. Yields the sdpa kernels that get used."""
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    used: set[str] = set()
    warnings.filterwarnings(
        "ignore", "Warning only once for all operators"
    )  # overriding is the point
    with torch.library._scoped_library("aten", "IMPL") as library:
        for name in torch._C._dispatch_get_all_op_names():
            if (
                name.startswith("aten::")
                and has_kernel(name, "AutocastCPU")
                and not has_kernel(name, "AutocastCUDA")
            ):
                library.impl(name, torch.library.fallthrough_kernel, "AutocastCPU")
        for name in CUDA_CASTS_INPUTS + CUDA_SETS_DTYPE:
            library.impl(name, partial(autocast_to_fp32, name), "AutocastCPU")
        library.impl("dropout", cuda_dropout, "AutogradCPU")
        if fake:  # these CUDA operators have shape functions but no CPU kernels
            library.impl("softmax.int", cuda_softmax, "AutogradCPU")
            if hasattr(aten, "_fused_rms_norm_backward"):
                library.impl("rms_norm", cuda_rms_norm, "AutogradCPU")
            library.impl("scaled_dot_product_attention", partial(cuda_sdpa, used), "AutogradCPU")
        yield used
