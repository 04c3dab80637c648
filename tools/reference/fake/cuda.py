"""Makes PyTorch on the CPU choose the operators, and keep the tensors, that it does on CUDA."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch import Tensor
from transformers import masking_utils

from reference.cuda_operators import HALVES, aten, cuda_dropout, cuda_sdpa, cuda_softmax

# From ATen/autocast_mode.h: the part of CUDA's fp32 lists that the CPU's lacks and models use.
CUDA_CASTS_INPUTS = ("exp", "log", "log1p", "reciprocal", "rsqrt", "pow.Tensor_Scalar",
                     "pow.Tensor_Tensor", "pow.Scalar", "softplus", "layer_norm", "group_norm",
                     "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")  # fmt: skip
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
            library.impl("scaled_dot_product_attention", partial(cuda_sdpa, used), "AutogradCPU")
        yield used


@contextmanager
def known_values() -> Iterator[None]:
    """Answers the questions that the libraries ask of tensor values, which fake tensors lack."""

    def unpadded(check: Callable[..., bool]) -> Callable[..., bool]:
        return lambda padding_mask, *args, **kwargs: check(None, *args, **kwargs)

    def rand(
        *args: Any, _rand: Callable[..., Tensor] = torch.rand, **kwargs: Any
    ) -> Tensor | float:
        return 1.0 if args == ([],) else _rand(*args, **kwargs)  # OPT's LayerDrop keeps every layer

    with ExitStack() as stack:
        for name in ("_ignore_causal_mask_sdpa", "_ignore_bidirectional_mask_sdpa"):
            stack.enter_context(
                patch.object(masking_utils, name, unpadded(getattr(masking_utils, name)))
            )
        stack.enter_context(
            patch.object(masking_utils, "find_packed_sequence_indices", lambda _: None)
        )
        stack.enter_context(patch.object(torch, "rand", rand))
        # Regrouping DDP's buckets reads index tensors; it leaves their total size unchanged.
        stack.enter_context(patch.object(dist.Reducer, "_rebuild_buckets", lambda _: False))
        yield
