"""A process group of which one rank exists. Its collectives are recorded and move nothing."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

from reference.counting.device import NAME, Transfer, constant, nothing, transfers
from reference.counting.operators import SMALL, on_host, tensors_in

# For each function, its kind and which argument is the whole buffer.
COLLECTIVES = {
    **dict.fromkeys(("all_gather", "all_gather_into_tensor", "_all_gather_base",
                     "all_gather_single"), ("all_gather", 0)),
    **dict.fromkeys(("reduce_scatter", "reduce_scatter_tensor", "_reduce_scatter_base",
                     "reduce_scatter_single"), ("reduce_scatter", 1)),
    "all_reduce": ("all_reduce", 0),
    "broadcast": ("broadcast", 0),
    "reduce": ("reduce", 0),
    "all_to_all_single": ("all_to_all", 1),
}  # fmt: skip


class Work:
    """NCCL holds a collective's tensors until it is waited for."""

    is_completed = constant(True)

    def __init__(self, tensors: Any) -> None:
        self.tensors = tensors

    def wait(self, *_args: Any) -> bool:
        self.tensors = None
        return True


def recording(function: Callable[..., Any], kind: str, whole: int) -> Callable[..., Work | None]:
    signature = inspect.signature(function)

    def collective(*args: Any, **kwargs: Any) -> Work | None:
        given = signature.bind(*args, **kwargs).arguments
        values = list(given.values())
        parts = tensors_in(values[whole])
        ranks = dist.get_world_size(given.get("group"))
        transfers.append(Transfer(kind, sum(part.nbytes for part in parts), f"{ranks} ranks"))
        # Small gathers carry sizes and flags, which every rank is taken to agree on.
        if kind == "all_gather" and 0 < sum(part.numel() for part in parts) <= SMALL:
            with torch.no_grad():
                own = on_host(values[1]).clone().view(-1)
                for part in parts:
                    on_host(part).view(-1, own.numel()).copy_(own)
        return Work(values) if given.get("async_op") else None

    return collective


def gather_objects(gathered: list[Any], own: Any, *_args: Any, **_kwargs: Any) -> None:
    """Every rank is taken to have the same."""
    gathered[:] = [own] * len(gathered)


def record_bucket(_state: Any, bucket: Any) -> Any:
    dist.all_reduce(bucket.buffer())
    done: Any = torch.futures.Future()
    done.set_result(bucket.buffer())
    return done


record_bucket.__annotations__ = {}  # DDP rejects annotations that are not its own.


def record_ddp_reductions() -> None:
    """DDP's reducer calls the process group from C++, unless it has a hook."""
    construct = torch.nn.parallel.DistributedDataParallel.__init__

    def construct_with_hook(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        self.register_comm_hook(None, record_bucket)

    torch.nn.parallel.DistributedDataParallel.__init__ = construct_with_hook


def start(rank: int, world_size: int) -> None:
    dist.Backend.backend_capability["fake"].append(NAME)
    dist.init_process_group("fake", rank=rank, world_size=world_size, store=FakeStore())
    dist.all_gather_object = gather_objects
    for name, (kind, whole) in COLLECTIVES.items():
        if hasattr(dist, name):
            collective = recording(getattr(dist, name), kind, whole)
            for owner in (dist, dist.distributed_c10d):
                setattr(owner, name, collective)
    for owner in (dist, dist.distributed_c10d):
        owner.barrier = owner.broadcast_object_list = nothing
    dist._verify_params_across_processes = nothing
    record_ddp_reductions()
