"""Wraps a model in its framework and runs one step of a workload."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import torch.distributed as dist
import torch.distributed._tools.fake_collectives  # registers fake collectives
from torch import Tensor, nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.testing._internal.distributed.fake_pg import FakeStore

from reference.fake.models import Json, ModelAndBatch
from reference.fake.tracker import Tracker

MIXED = {"bf16-mixed": torch.bfloat16, "fp16-mixed": torch.float16}
OPTIMIZERS = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": torch.optim.SGD,
    "sgd-momentum": partial(torch.optim.SGD, momentum=0.9),
    "adadelta": torch.optim.Adadelta,
}
IMPLEMENTATIONS = {
    "foreach": {"foreach": True},
    "fused": {"fused": True},
    "loop": {"foreach": False},
}


@contextmanager
def device_mesh(scenario: Json, fake: bool) -> Iterator[DeviceMesh | None]:
    if scenario["strategy"]["framework"] == "single":
        yield None
        return
    world = scenario["cluster"]["nodes"] * scenario["cluster"]["gpus_per_node"]
    if fake:
        dist.init_process_group("fake", rank=0, world_size=world, store=FakeStore())
    elif not dist.is_initialized() or dist.get_world_size() != world:
        raise ValueError(f"--real needs torchrun with {world} processes")
    try:
        yield init_device_mesh("cpu", (world,))
    finally:
        if fake:
            dist.destroy_process_group()


def distribute(built: ModelAndBatch, scenario: Json, mesh: DeviceMesh, fake: bool) -> nn.Module:
    model, strategy = built.model, scenario["strategy"]
    if strategy["framework"] == "ddp":
        model = nn.parallel.DistributedDataParallel(
            model, init_sync=False, **strategy.get("options", {})
        )
        if fake:  # the all-reduce is in place, and the fake one returns no result
            model.register_comm_hook(None, noop_hook)
            # Regrouping the buckets reads index tensors; it leaves their total size unchanged.
            dist.Reducer._rebuild_buckets = lambda _: False
        return model
    # One group per transformer block, and the rest in the root, which stays gathered after forward.
    options: Json = {"mesh": mesh}
    if strategy.get("sharding") == "grad_op":
        options["reshard_after_forward"] = False
    if dtype := MIXED.get(scenario["workload"]["precision"]):  # replaces autocast
        reduce_dtype = torch.float32 if strategy.get("reduce_dtype") == "fp32" else None
        options["mp_policy"] = MixedPrecisionPolicy(dtype, reduce_dtype=reduce_dtype)
    for module in (*built.blocks, model):
        fully_shard(module, **options)
    return model


def generate(model: nn.Module, prompt: Tensor, new_tokens: int) -> None:
    """GenerationMixin._sample with greedy choice, less the stopping rules, which read values."""
    tokens, fresh, cache, encoded = prompt, prompt, None, None
    if model.config.is_encoder_decoder:
        encoded = model.get_encoder()(input_ids=prompt)
        tokens = fresh = prompt.new_zeros(prompt.size(0), 1)
    for _ in range(new_tokens):
        inputs = (
            {"input_ids": fresh, "logits_to_keep": 1}
            if encoded is None
            else {"decoder_input_ids": fresh, "encoder_outputs": encoded}
        )
        output = model(**inputs, past_key_values=cache, use_cache=True)
        cache = output.past_key_values
        scores = output.logits[:, -1].to(copy=True, dtype=torch.float32)
        fresh = scores.argmax(dim=-1)[:, None]
        tokens = torch.cat([tokens, fresh], dim=-1)
        del output


def make_step(
    model: nn.Module, built: ModelAndBatch, scenario: Json, tracker: Tracker
) -> Callable[[], int]:
    """Returns a function that runs one step and gives the live bytes after its first forward."""
    workload = scenario["workload"]
    mode = workload.get("mode", "train")
    train = mode == "train"
    dtype = (
        MIXED.get(workload["precision"]) if scenario["strategy"]["framework"] != "fsdp2" else None
    )
    optimizer = OPTIMIZERS[workload.get("optimizer", "adamw")](
        [p for p in model.parameters() if p.requires_grad],
        **IMPLEMENTATIONS[workload.get("optimizer_impl", "foreach")],
    )
    model.train(train)

    def forward() -> Tensor | None:
        with torch.set_grad_enabled(train), torch.autocast("cpu", dtype, enabled=dtype is not None):
            if mode != "generate":
                return built.loss(model, built.batch)
            generate(model, built.batch["input_ids"], workload["new_tokens"])
            return None

    def step() -> int:
        after_forward = []
        for _ in range(workload.get("grad_accum", 1)):
            tracker.enter_phase("forward")
            loss = forward()
            after_forward.append(tracker.live)
            if train and loss is not None:
                tracker.enter_phase("backward")
                loss.backward()
            del loss
        if train:
            tracker.enter_phase("optimizer")
            optimizer.step()
            optimizer.zero_grad(set_to_none=True)
        return after_forward[0]

    return step
