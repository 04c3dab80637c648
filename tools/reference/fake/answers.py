"""Answers the questions that the libraries ask of tensor values, which fake tensors lack."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
import torch.distributed as dist
from torch import Tensor
from transformers import masking_utils


@contextmanager
def known_values() -> Iterator[None]:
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
