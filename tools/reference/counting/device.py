"""Registers the counting device of device.cpp with PyTorch, and reads its counters.

The device takes the name "musa". accelerate and transformers accept only devices that they know,
and treat that one as they treat CUDA.
"""

from __future__ import annotations

import ctypes
import enum
import importlib.machinery
import os
import sys
import types
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch

NAME = "musa"
library = ctypes.CDLL(os.environ["COUNTING_DEVICE"])
library.counting_live.restype = library.counting_take_peak.restype = ctypes.c_int64
Observer = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int64, ctypes.c_void_p)


class Counter(enum.IntEnum):
    """As in device.cpp."""

    GPU = 0
    PAGEABLE = 1
    PINNED = 2
    PINNED_HELD = 3
    HOST = 4

    def live(self) -> int:
        return int(library.counting_live(self))

    def take_peak(self) -> int:
        """The peak since the last call."""
        return int(library.counting_take_peak(self))


class Transfer(NamedTuple):
    kind: str
    size: int
    detail: str = ""


# Collectives, copies and disk traffic, in order.
transfers: list[Transfer] = []


@contextmanager
def uncounted() -> Iterator[None]:
    """Host memory that is allocated here belongs to the emulation."""
    before = library.counting_emulate(1)
    try:
        yield
    finally:
        library.counting_emulate(before)


def nothing(*_args: Any, **_kwargs: Any) -> None:
    return None


def constant(value: Any) -> Any:
    return lambda *_args, **_kwargs: value


class Event:
    """All work is finished as soon as it is queued."""

    __init__ = record = wait = synchronize = nothing
    query = constant(True)
    elapsed_time = constant(1.0)


class Stream:
    __init__ = wait_stream = wait_event = synchronize = __enter__ = __exit__ = nothing
    query = constant(True)
    stream_id = device_index = device_type = 0

    def record_event(self, event: Event | None = None) -> Event:
        return event or Event()


def register() -> types.ModuleType:
    stream = Stream()
    module = types.ModuleType(NAME)
    idle = ("set_device", "synchronize", "empty_cache", "manual_seed", "manual_seed_all",
            "set_rng_state", "reset_peak_memory_stats")  # fmt: skip
    answers = {
        "is_available": True, "is_initialized": True, "is_bf16_supported": True,
        "_is_in_bad_fork": False, "current_device": 0, "device_count": 1,
        "current_stream": stream, "default_stream": stream, "stream": nullcontext(),
        "device": nullcontext(), "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "get_amp_supported_dtype": [torch.bfloat16, torch.float16],
    }  # fmt: skip
    vars(module).update({name: constant(value) for name, value in answers.items()})
    vars(module).update(dict.fromkeys(idle, nothing), Stream=Stream, Event=Event, _initialized=True)
    torch.utils.rename_privateuse1_backend(NAME)
    torch._register_device_module(NAME, module)
    library.counting_install()
    torch.autograd.set_multithreading_enabled(False)
    torch.Tensor.record_stream = nothing
    # The vendor's package, whose presence the libraries test.
    vendor = sys.modules[f"torch_{NAME}"] = types.ModuleType(f"torch_{NAME}")
    vendor.__spec__ = importlib.machinery.ModuleSpec(vendor.__name__, None)
    return module


module = register()
GPU = torch.device(NAME, 0)
