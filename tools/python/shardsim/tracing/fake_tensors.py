"""The setting in which a model is built and run: fake tensors that behave as CUDA's do."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._pytree import tree_map_only

from shardsim.tracing.values import Values


def convert_parameters(
    module: nn.Module, convert: Callable[[Tensor], Tensor], recurse: bool = True
) -> nn.Module:
    """Stands in for `Module._apply`, which cannot swap fake parameters."""
    converted: dict[Tensor, Tensor] = {}  # Keeps tied weights tied.
    for child in module.modules() if recurse else [module]:
        for name, old in child._parameters.items():
            if old is not None and (new := convert(old.detach())).dtype != old.dtype:
                child._parameters[name] = converted.setdefault(
                    old, nn.Parameter(new, old.requires_grad)
                )
        for name, old in child._buffers.items():
            if old is not None:
                child._buffers[name] = convert(old)
    return module


@contextmanager
def fake_tensors() -> Iterator[Values]:
    values = Values()
    make_tensor = torch.tensor

    def tensor(data: Any, *args: Any, **kwargs: Any) -> Tensor:
        if isinstance(data, list | tuple):  # Its items are read without an operator.
            data = tree_map_only(FakeTensor, lambda item: item.tolist(), data)
        return make_tensor(data, *args, **kwargs)

    replacements: list[tuple[Any, str, Any]] = [
        (FakeTensor, "tolist", lambda self: values.read(self, "tolist")),
        (FakeTensor, "numpy", lambda self, force=False: values.read(self, "numpy")),
        (torch, "tensor", tensor),
        (nn.Module, "_apply", convert_parameters),
        (torch.distributions.Distribution, "_validate_args", False),
    ]
    # On seeing a fake tensor, transformers builds masks that a real run skips.
    if imports := sys.modules.get("transformers.utils.import_utils"):
        replacements.append((imports, "is_fake_tensor", lambda _: False))
    with ExitStack() as stack:
        for owner, name, replacement in replacements:
            stack.enter_context(patch.object(owner, name, replacement, create=True))
        stack.enter_context(torch.random.fork_rng(devices=[]))
        torch.manual_seed(0)
        stack.enter_context(FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(values)
        yield values


@contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)
