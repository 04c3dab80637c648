"""Watches one forward and backward: operators, frees, saved tensors and autograd nodes.

Tensors appear as the numbers of their storages, so views leave no trace. A saved tensor is replaced
by a token, so that a free in forward shows only what Python itself held.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode

from shardsim.tracing.cuda_operators import fake_result
from shardsim.tracing.kernels import Kernel, kernels_of
from shardsim.tracing.rows import ABSENT, Quantity, Row, Site, dtype_word
from shardsim.tracing.values import (
    DEVICE_QUERY,
    Values,
    real_tensors,
    storage_key,
    tensors_in,
    written_by,
)

# Where a gradient arrives: (a node's sequence number, its output), or (ABSENT, a parameter).
Edge = tuple[int, int] | None
CALLERS_OF_FORWARD = ("_call_impl", "inner", "run_forward")
SYNCHRONISING = ("_local_scalar_dense", "nonzero", "equal", "masked_select")


@dataclass
class Event:
    """`kind` says which of the other fields are filled."""

    kind: str
    node: int  # The newest autograd node's sequence number.
    number: int = ABSENT  # A module, a storage or a save.
    reads: list[int] = field(default_factory=list)  # Storages.
    writes: list[int] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)
    made: list[tuple[int, Quantity]] = field(default_factory=list)  # Storages, with their bytes.
    words: tuple[Any, ...] = ()


@dataclass
class Token:
    """Kept in place of a saved tensor."""

    number: int
    shape: torch.Size
    strides: tuple[int, ...]
    dtype: torch.dtype
    value: Tensor | None


def newest_node() -> int:
    return int(torch._C._autograd._get_sequence_nr()) - 1


class Recorder(TorchDispatchMode):
    def __init__(self, values: Values) -> None:
        super().__init__()
        self.values = values
        self.events: list[Event] = []
        self.quantities: list[Quantity] = []
        self.module = 0  # The innermost one that is running.
        self.block = ABSENT
        self.backward_site: Site | None = None  # Of the node that is running.
        self.node_places: dict[int, tuple[int, Site]] = {}  # Each node's block and site.
        self._storages: dict[int, int] = {}
        self._count = 0
        self._paused = False

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._paused = self._paused, True
        try:
            yield
        finally:
            self._paused = before

    def add(self, kind: str, **fields: Any) -> Event:
        self.events.append(Event(kind, newest_node(), **fields))
        return self.events[-1]

    def storage(self, tensor: Tensor) -> int:
        """The first sight of a storage gives it a number."""
        key = storage_key(tensor)
        if key not in self._storages:
            self._count += 1
            self._storages[key] = self._count
            weakref.finalize(tensor.untyped_storage(), self._free, key).atexit = False
        return self._storages[key]

    def _free(self, key: int) -> None:
        self.add("free", number=self._storages.pop(key))

    def site(self) -> Site:
        """The calls between the running module's forward and here."""
        if self.backward_site is not None:
            return self.backward_site
        calls: list[int] = []
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_code.co_name not in CALLERS_OF_FORWARD:
            calls += (id(frame.f_code), frame.f_lasti)
            frame = frame.f_back
        site = (self.module - self.block, hash(tuple(calls)))
        self.node_places.setdefault(newest_node(), (self.block, site))
        return site

    def quantity(
        self, value: int, site: Site, over_loop: Literal["total", "mean", "held"]
    ) -> Quantity:
        self.quantities.append(Quantity(int(value), site, self.block, over_loop))
        return self.quantities[-1]

    def allocation(self, tensor: Tensor, site: Site) -> tuple[int, Quantity]:
        size = self.quantity(tensor.untyped_storage().nbytes(), site, "held")
        return self.storage(tensor), size

    def pack(self, tensor: Tensor) -> Token:
        value = None
        if tensor.dtype == torch.bool and self.values.has(tensor):  # `x[mask]` reads it again.
            with real_tensors():
                value = self.values.real(tensor)
        token = Token(len(self.events), tensor.shape, tensor.stride(), tensor.dtype, value)
        self.add("save", number=token.number, reads=[self.storage(tensor)])
        weakref.finalize(token, self.add, "release", number=token.number).atexit = False
        return token

    def unpack(self, token: Token) -> Tensor:
        with self.paused():
            tensor = torch.empty_strided(token.shape, token.strides, dtype=token.dtype)
            if token.value is not None:
                self.values.assign(tensor, token.value)
        self.add("unpack", number=token.number, writes=[self.storage(tensor)])
        return tensor

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is DEVICE_QUERY and isinstance(args[0], FakeTensor):
            return args[0].fake_device
        kwargs = kwargs or {}
        result = fake_result(func, *args, **kwargs)
        if self._paused:
            return result
        site = self.site()
        if func._overloadpacket.__name__ in SYNCHRONISING:
            self.add("sync")
        reads = [self.storage(tensor) for tensor in tensors_in((args, kwargs))]
        is_new = [storage_key(tensor) not in self._storages for tensor in tensors_in(result)]
        written = [] if torch.Tag.inplace_view in func.tags else written_by(func, args, kwargs)
        if any(is_new) or written:
            for index, kernel in enumerate(kernels_of(func, args, kwargs, result)):
                self._launch(kernel, (site, kernel.name, index), reads, written)
        else:
            self.add("view")
        return result

    def _launch(self, kernel: Kernel, site: Site, reads: list[int], written: list[Tensor]) -> None:
        made = [
            self.allocation(tensor, (site, index))
            for index, tensor in enumerate(kernel.outputs)
            if storage_key(tensor) not in self._storages
        ]
        totals = {"launches": 1, "bytes": kernel.bytes, "flops": kernel.flops}
        means = {"workspace": kernel.workspace}
        if any(kernel.shape):
            means.update(zip("bmnk", kernel.shape, strict=True))
        words = (
            kernel.name, kernel.kind, dtype_word(kernel.dtype), kernel.counted_per_executed,
            int(kernel.aligned),
            *(self.quantity(value, (site, name), "total") for name, value in totals.items()),
            *(self.quantity(value, (site, name), "mean") for name, value in means.items()),
        )  # fmt: skip
        writes = [self.storage(tensor) for tensor in (*kernel.outputs, *written)]
        self.add("kernel", reads=reads, writes=writes, made=made, words=(Row("kernels", (words,)),))
