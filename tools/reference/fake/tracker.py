"""Counts live tensor bytes and FLOPs below PyTorch's dispatcher."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO
from unittest.mock import patch

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor
from torch.distributed.tensor import DTensor
from torch.utils._python_dispatch import TorchDispatchMode

from shardsim.tracing.cuda_operators import fake_result, flops_of

ALLOCATION_UNIT = 512
DEVICE_QUERY = torch.ops.prim.device.default


class Tracker(TorchDispatchMode):
    """Counts the bytes of live storages, and FLOPs, operator by operator."""

    def __init__(self, fake: bool) -> None:
        super().__init__()
        self.fake = fake
        self.sizes: dict[int, int] = {}
        self.live = 0
        self.trace: TextIO | None = None  # where to print each allocation and release
        self.operator = ""
        self.reset()

    def reset(self) -> None:
        self.phase = "setup"
        self.peaks: dict[str, int] = {}
        self.flops: dict[str, int] = {}

    def enter_phase(self, phase: str) -> None:
        self.phase = phase
        self._note_peak()

    def track(self, value: Any) -> None:
        if isinstance(value, (list, tuple)):
            for item in value:
                self.track(item)
        elif isinstance(value, DTensor):
            self.track(value._local_tensor)
        elif isinstance(value, Tensor) and not value.is_meta:
            is_step_counter = self.phase == "optimizer" and value.dim() == 0  # it stays on the host
            if not is_step_counter:
                self._update(value.untyped_storage())

    @contextmanager
    def following_resizes(self) -> Iterator[None]:
        """FSDP frees and refills gathered weights by resizing storages, which is no operator."""
        resize = torch.UntypedStorage.resize_

        def tracked(storage: torch.UntypedStorage, size: int) -> torch.UntypedStorage:
            resize(storage, size)
            self.operator = "resize_"
            self._update(storage)
            return storage

        with patch.object(torch.UntypedStorage, "resize_", tracked):
            yield

    def _update(self, storage: torch.UntypedStorage) -> None:
        key = storage._cdata
        if key not in self.sizes:
            weakref.finalize(storage, self._release, key).atexit = False
        size = -(-storage.nbytes() // ALLOCATION_UNIT) * ALLOCATION_UNIT
        self._grow(size - self.sizes.get(key, 0), self.operator)
        self.sizes[key] = size
        self._note_peak()

    def _release(self, key: int) -> None:
        self._grow(-self.sizes.pop(key), "")

    def _grow(self, size: int, cause: str) -> None:
        self.live += size
        if self.trace and size:
            print(f"{self.phase:9} {size:+13} {self.live:13} {cause}", file=self.trace)

    def _note_peak(self) -> None:
        self.peaks[self.phase] = max(self.peaks.get(self.phase, 0), self.live)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is DEVICE_QUERY and isinstance(args[0], FakeTensor):  # most calls; answer directly
            return args[0].fake_device
        kwargs = kwargs or {}
        op = func._overloadpacket
        out = fake_result(func, *args, **kwargs) if self.fake else func(*args, **kwargs)
        if self.trace:
            first = out[0] if isinstance(out, (list, tuple)) and out else out
            self.operator = f"{op.__name__} {list(getattr(first, 'shape', ()))}"
        if count := flops_of(func, args, kwargs, out):
            self.flops[self.phase] = self.flops.get(self.phase, 0) + count
        self.track(out)
        return out
