"""Wraps a model in one of PyTorch's own frameworks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import peft
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp
from torch.distributed.checkpoint import state_dict as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, wrap

from reference.counting.device import GPU, NAME
from reference.counting.loop import Wrapped
from reference.counting.models import Checkpoint, layer_classes
from reference.counting.settings import Json, Settings

SHARDING = {"full": "FULL_SHARD", "grad_op": "SHARD_GRAD_OP", "none": "NO_SHARD",
            "hybrid": "HYBRID_SHARD", "hybrid_grad_op": "_HYBRID_SHARD_ZERO2"}  # fmt: skip


def optimizer_of(model: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    return torch.optim.AdamW(trained, **settings.optimizer_arguments)


def updater(optimizer: torch.optim.Optimizer, clip: Callable[[float], Any]) -> Callable[[], None]:
    def update() -> None:
        clip(1.0)
        optimizer.step()
        optimizer.zero_grad()

    return update


def clipper(model: nn.Module) -> Callable[[float], Any]:
    return lambda norm: nn.utils.clip_grad_norm_(model.parameters(), norm)


def with_ddp(settings: Settings) -> Wrapped:
    """Or with no wrapper, under `single`."""
    model = bare = Checkpoint(settings).model(GPU).to(GPU)
    if settings.framework == "ddp":
        model = nn.parallel.DistributedDataParallel(bare, **settings.options)

    def save() -> Json:
        state = dict(bare.named_parameters())  # save_pretrained writes a tied weight once.
        if settings.workload["lora"]:
            state = peft.get_peft_model_state_dict(bare)
        return {name: tensor.detach().cpu() for name, tensor in state.items()}

    job = Wrapped(model, updater(optimizer_of(model, settings), clipper(model)), save)
    if settings.framework == "ddp" and settings.strategy["no_sync"] is not False:
        job.skip_reduction = model.no_sync
    return job


def fsdp1_policy(model: nn.Module, settings: Settings) -> Any:
    chosen = settings.strategy["wrap"]
    if chosen == "none":
        return None
    if chosen != "layer":
        return partial(wrap.size_based_auto_wrap_policy, min_num_params=chosen["min_params"])
    if settings.workload["lora"] and not settings.options.get("use_orig_params"):
        return peft.utils.other.fsdp_auto_wrap_policy(model)
    return partial(wrap.transformer_auto_wrap_policy, transformer_layer_cls=layer_classes(model))


def with_fsdp1(settings: Settings) -> Wrapped:
    bare = Checkpoint(settings).model(torch.device("meta"))
    options, half = dict(settings.options), settings.compute_dtype
    if "backward_prefetch" in options:
        options["backward_prefetch"] = getattr(
            fsdp.BackwardPrefetch, options["backward_prefetch"], None
        )
    if settings.strategy["sharding"].startswith("hybrid"):
        node, world = settings.ranks_in_node, settings.world_size
        groups = range(node), range(0, world, node)
        options["process_group"] = tuple(dist.new_group(list(ranks)) for ranks in groups)
    if settings.mixed or settings.reduce_dtype:
        options["mixed_precision"] = fsdp.MixedPrecision(half, settings.reduce_dtype or half)
    if settings.strategy["init"] == "sharded":
        options["param_init_fn"] = lambda part: part.to_empty(device=GPU, recurse=False)
    model = FullyShardedDataParallel(
        bare,
        auto_wrap_policy=fsdp1_policy(bare, settings),
        sharding_strategy=fsdp.ShardingStrategy[SHARDING[settings.strategy["sharding"]]],
        cpu_offload=fsdp.CPUOffload("params" in settings.offload),
        device_id=GPU,
        **options,
    )
    optimizer = optimizer_of(model, settings)

    def save() -> list[Json]:
        asked = settings.workload["save"]
        where = asked.get("to_cpu", True), asked.get("rank0_only", True)
        with FullyShardedDataParallel.state_dict_type(
            model,
            fsdp.StateDictType.FULL_STATE_DICT,
            fsdp.FullStateDictConfig(*where),
            fsdp.FullOptimStateDictConfig(*where),
        ):
            saved = [model.state_dict()]
            if asked.get("optimizer"):
                saved.append(FullyShardedDataParallel.optim_state_dict(model, optimizer))
        return saved

    job = Wrapped(model, updater(optimizer, model.clip_grad_norm_), save)
    if settings.strategy["no_sync"]:
        job.skip_reduction = model.no_sync
    return job


def with_fsdp2(settings: Settings) -> Wrapped:
    model = Checkpoint(settings).model(torch.device("meta"))
    sharding, world, node = (
        settings.strategy["sharding"],
        settings.world_size,
        settings.ranks_in_node,
    )
    if sharding.startswith("hybrid"):
        mesh = init_device_mesh(NAME, (world // node, node), mesh_dim_names=("replicate", "shard"))
    else:
        mesh = init_device_mesh(NAME, (world,))
    gathered = settings.compute_dtype if settings.mixed else None
    options: Json = {"mp_policy": fsdp.MixedPrecisionPolicy(gathered, settings.reduce_dtype)}
    if sharding.endswith("grad_op"):
        options["reshard_after_forward"] = False
    if "reshard_after_forward" in settings.options:
        options["reshard_after_forward"] = settings.options["reshard_after_forward"]
    if settings.offload:
        options["offload_policy"] = fsdp.CPUOffloadPolicy(settings.options.get("pin_memory", True))
    layers = () if settings.strategy["wrap"] == "none" else tuple(layer_classes(model))
    for unit in (*(part for part in model.modules() if isinstance(part, layers)), model):
        fsdp.fully_shard(unit, mesh=mesh, **options)
    if settings.strategy["init"] == "sharded":
        model.to_empty(device="cpu" if settings.offload else GPU)
        for buffer in model.buffers():
            buffer.data = buffer.to(GPU)
    optimizer = optimizer_of(model, settings)

    @contextmanager
    def skip_reduction() -> Iterator[None]:
        model.set_requires_gradient_sync(False)
        yield
        model.set_requires_gradient_sync(True)

    def save() -> list[Json]:
        asked = settings.workload["save"]
        how = dcp.StateDictOptions(full_state_dict=True, cpu_offload=asked.get("to_cpu", True))
        saved = [dcp.get_model_state_dict(model, options=how)]
        if asked.get("optimizer"):
            saved.append(dcp.get_optimizer_state_dict(model, optimizer, options=how))
        return saved

    job = Wrapped(model, updater(optimizer, clipper(model)), save)
    if settings.strategy["no_sync"]:
        job.skip_reduction = skip_reduction
    return job
