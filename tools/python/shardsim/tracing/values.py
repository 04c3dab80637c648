"""Keeps real values beside the fake tensors that do not depend on weights.

Models branch on such values: `mask.all()`, `ids == image_token`, `grid.tolist()`. Values are kept
by storage, so a view needs no work.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._mode_utils import no_dispatch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten
DEVICE_QUERY = torch.ops.prim.device.default
# Larger tensors keep no values. Ids and masks are read far more often than real numbers.
MOST_REAL_BYTES, MOST_INTEGER_BYTES = 1 << 18, 1 << 26


def tensors_in(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return []
    return [tensor for item in value for tensor in tensors_in(item)]


def storage_key(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def written_by(func: Any, args: Any, kwargs: Any) -> list[Tensor]:
    """The arguments that an operator changes in place."""
    if not func._schema.is_mutable:
        return []
    return tensors_in(
        [
            args[i] if i < len(args) else kwargs.get(argument.name)
            for i, argument in enumerate(func._schema.arguments)
            if argument.alias_info and argument.alias_info.is_write
        ]
    )


@contextmanager
def real_tensors() -> Iterator[None]:
    with _disable_current_modes(), no_dispatch():
        yield


def is_small(tensor: Tensor) -> bool:
    real = tensor.is_floating_point() or tensor.is_complex()
    limit = MOST_REAL_BYTES if real else MOST_INTEGER_BYTES
    return not tensor.is_meta and bool(tensor.untyped_storage().nbytes() <= limit)


class Values(TorchDispatchMode):
    """Sits just above FakeTensorMode."""

    # Shared, since a module that was built in one fake mode is copied in another.
    known: ClassVar[dict[int, Any]] = {}

    def __init__(self) -> None:
        super().__init__()
        self.guesses = 0

    def has(self, tensor: Tensor) -> bool:
        if not isinstance(tensor, FakeTensor):
            return True
        return tensor.constant is not None or storage_key(tensor) in self.known

    def real(self, tensor: Tensor) -> Tensor:
        """Call it under `real_tensors`."""
        if not isinstance(tensor, FakeTensor):
            return tensor
        storage = self.known.get(storage_key(tensor))
        if storage is None:
            return tensor.constant
        return torch.empty(0, dtype=tensor.dtype).set_(
            storage, tensor.storage_offset(), tensor.shape, tensor.stride()
        )

    def assign(self, tensor: Tensor, value: Tensor) -> None:
        storage, key = tensor.untyped_storage(), storage_key(tensor)
        if key in self.known or not is_small(tensor) or 0 in tensor.stride():
            return
        weakref.finalize(storage, self.known.pop, key, None).atexit = False
        with real_tensors():
            self.known[key] = torch.zeros(storage.nbytes(), dtype=torch.uint8).untyped_storage()
            self.real(tensor).copy_(value)

    def fake(self, value: Tensor) -> Tensor:
        tensor = torch.empty(value.shape, dtype=value.dtype)
        self.assign(tensor, value)
        return tensor

    def read(self, tensor: Tensor, method: str) -> Any:
        """For `tolist` and `numpy`, which call no operator."""
        if not self.has(tensor):
            raise ValueError(f"it calls {method}() on a tensor that depends on the weights")
        with real_tensors():
            return getattr(self.real(tensor), method)()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is DEVICE_QUERY and isinstance(args[0], FakeTensor):
            return args[0].fake_device
        if func is aten.lift_fresh.default and not isinstance(args[0], FakeTensor):
            result = func(*args)
            self.assign(result, args[0])
            return result
        if func.is_view or func.namespace != "aten" or func is aten._unsafe_view.default:
            return func(*args, **kwargs)
        inputs = tensors_in((args, kwargs))
        if any(type(tensor) not in (FakeTensor, Tensor, torch.nn.Parameter) for tensor in inputs):
            return func(*args, **kwargs)

        known = all(map(self.has, inputs))
        if torch.Tag.data_dependent_output in func.tags:
            return self.compute(func, args, kwargs) if known else self.guess(inputs[0])
        if func is aten.index.Tensor:
            if any(index.dtype == torch.bool for index in inputs[1:]) and not known:
                return func(args[0], self.positions(args[1]))
            sized_by_values = any(index.dtype == torch.bool for index in inputs[1:])
        else:
            sized_by_values = torch.Tag.dynamic_output_shape in func.tags
        if sized_by_values and known:
            return tree_map_only(Tensor, self.fake, self.compute(func, args, kwargs))
        result = func(*args, **kwargs)
        self.follow(func, args, kwargs, result, known)
        return result

    def compute(self, func: Any, args: Any, kwargs: Any) -> Any:
        with real_tensors():
            real_args, real_kwargs = tree_map_only(Tensor, self.real, (args, kwargs))
            return func(*real_args, **real_kwargs)

    def guess(self, tensor: Tensor) -> bool | float:
        """Such questions are mostly checks, as in `x.isnan().any()`."""
        self.guesses += 1
        return False if tensor.dtype == torch.bool else 1.0 if tensor.is_floating_point() else 1

    def positions(self, indices: list[Tensor | None]) -> list[Tensor | None]:
        """Index tensors that select as many elements as the masks among `indices` do."""
        plain: list[Tensor | None] = []
        for index in indices:
            if index is None or index.dtype != torch.bool:
                plain.append(index)
                continue
            if not self.has(index):
                raise ValueError("it selects elements by a mask that depends on the weights")
            with real_tensors():
                count = int(self.real(index).sum())
            plain += [torch.empty(count, dtype=torch.long) for _ in range(index.dim())]
        return plain

    def follow(self, func: Any, args: Any, kwargs: Any, result: Any, known: bool) -> None:
        """Gives values to an operator's results, where that is possible."""
        name = func._overloadpacket.__name__
        outputs = tensors_in(result)
        if written := written_by(func, args, kwargs):
            if known and all(storage_key(tensor) in self.known for tensor in written):
                self.compute(func, args, kwargs)
            else:
                for tensor in written:
                    self.known.pop(storage_key(tensor), None)
        elif known and "empty" not in name and outputs and all(map(is_small, outputs)):
            with suppress(RuntimeError, IndexError):  # The CPU lacks some kernels.
                values = tensors_in(self.compute(func, args, kwargs))
                for tensor, value in zip(outputs, values, strict=True):
                    self.assign(tensor, value)
        elif name == "topk" and is_small(result[1]):  # Routing is taken to be balanced.
            choices = args[0].size(args[2] if len(args) > 2 else -1)
            with real_tensors():
                chosen = (torch.arange(result[1].numel()) % choices).view(result[1].shape)
            self.assign(result[1], chosen)
