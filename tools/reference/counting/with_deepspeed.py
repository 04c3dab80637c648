"""Runs DeepSpeed on the counting device, with stand-ins for its compiled operators."""

from __future__ import annotations

import sys
import tempfile
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import deepspeed
import torch
from deepspeed.checkpoint.utils import clone_tensors_for_torch_save
from deepspeed.ops import op_builder
from deepspeed.ops.adam import cpu_adam

from reference.counting import device
from reference.counting.device import GPU, NAME, Counter, Transfer, constant, nothing, transfers
from reference.counting.loop import Wrapped
from reference.counting.models import Checkpoint
from reference.counting.settings import DTYPES, Json, Settings

OFFLOAD_OPTIONS = {
    "optimizer": {name: name for name in ("buffer_count", "pipeline_read", "pipeline_write", "ratio")},
    "params": {"param_buffer_count": "buffer_count", "buffer_size": "buffer_size", "max_in_cpu": "max_in_cpu"},
}  # fmt: skip


class IdleOperators:
    """An extension whose kernels do nothing."""

    def __getattr__(self, name: str) -> Any:
        return constant(0)


class Disk(IdleOperators):
    """The asynchronous I/O extension, and its handles."""

    is_pinned = constant(True)

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        self.pending = 0
        self.aio_handle = Disk

    def start(self, kind: str, tensor: torch.Tensor) -> int:
        transfers.append(Transfer(kind, tensor.nbytes))
        self.pending += 1
        return 0

    def async_pread(self, tensor: torch.Tensor, *_args: Any) -> int:
        return self.start("nvme_read", tensor)

    def async_pwrite(self, tensor: torch.Tensor, *_args: Any) -> int:
        return self.start("nvme_write", tensor)

    def wait(self) -> int:
        finished, self.pending = self.pending, 0
        return finished

    @staticmethod
    def new_cpu_locked_tensor(elements: int, like: torch.Tensor) -> torch.Tensor:
        return torch.empty(elements, dtype=like.dtype)


def install_accelerator(gpu_bytes: int) -> None:
    """Turns DeepSpeed's CPU accelerator into one that behaves as its CUDA accelerator does."""
    accelerator = deepspeed.accelerator.get_accelerator()
    cpu, abstract = type(accelerator).__mro__[:2]
    stream = device.module.current_stream()
    answers = {
        "is_synchronized_device": False, "current_device": 0, "current_device_name": str(GPU),
        "device_count": 1, "device": GPU, "current_stream": stream, "default_stream": stream,
        "is_fp16_supported": True, "supported_dtypes": list(DTYPES.values()),
        "total_memory": gpu_bytes, "communication_backend_name": "nccl",
        "use_host_timers": False, "resolves_data_dependency": False,
        "handles_memory_backpressure": False,
    }  # fmt: skip
    members = {name: constant(answer) for name, answer in answers.items()} | {
        "Stream": device.Stream,
        "Event": device.Event,
        "device_name": lambda _, index=None: NAME if index is None else str(GPU),
        "on_accelerator": lambda _, tensor: tensor.device.type == NAME,
        "available_memory": lambda _, index=None: gpu_bytes - Counter.GPU.live(),
        "is_pinned": lambda _, tensor: tensor.is_pinned(),
        "pin_memory": lambda _, tensor, align_bytes=1: tensor.pin_memory(),
        "_torch_pins_host_memory": True,
    }
    if hasattr(abstract, "_torch_pin_memory"):  # Later releases pin in the base class.
        pinning = ("pin_memory", "_torch_pin_memory", "_torch_empty_pinned")
        members |= {name: getattr(abstract, name) for name in pinning if hasattr(abstract, name)}
    kinds = {"Float": torch.float32, "Half": torch.half, "Byte": torch.uint8, "Int": torch.int,
             "Long": torch.long}  # fmt: skip
    for kind, dtype in kinds.items():
        members[f"{kind}Tensor"] = staticmethod(partial(torch.tensor, dtype=dtype, device=GPU))
    accelerator.__class__ = type("CountingAccelerator", (cpu,), members)

    op_builder.CPUAdamBuilder.load = op_builder.FusedAdamBuilder.load = constant(IdleOperators())
    op_builder.AsyncIOBuilder.load = constant(Disk())
    cpu_adam.get_cpu_info = lambda: {"vendor_id_raw": "none"}
    vars(sys.modules["deepspeed.comm.torch"])["build_shm_op"] = nothing
    deepspeed.init_distributed("nccl", dist_init_required=False)


def configuration(settings: Settings) -> Json:
    """The JSON file. An option that the scenario leaves out takes the release's own default."""
    options, workload = dict(settings.options), settings.workload
    zero: Json = {"stage": settings.strategy["zero_stage"]}
    config: Json = {
        "train_micro_batch_size_per_gpu": workload["micro_batch"],
        "gradient_accumulation_steps": workload["grad_accum"],
        "gradient_clipping": options.pop("gradient_clipping", 1.0),
        "steps_per_print": 1 << 30,
        "zero_optimization": zero,
    }
    if settings.trains:
        config["optimizer"] = {"type": "AdamW", "params": {"lr": 1e-4}}
    half = workload["precision"].removesuffix("-mixed")
    if half != "fp32":
        own = [name for name in options if name.startswith("bf16_")]
        config[half] = {"enabled": True} | {name: options.pop(name) for name in own}
    if "grad_accum_dtype" in options:
        config["data_types"] = {"grad_accum_dtype": options.pop("grad_accum_dtype")}
    if settings.reduce_dtype:
        config["communication_data_type"] = settings.strategy["reduce_dtype"]
    pinning = {"pin_memory": options.pop("pin_memory", True)}
    for what, tier in settings.offload.items():
        names = OFFLOAD_OPTIONS[what]
        offload = {names[name]: options.pop(name) for name in names if name in options}
        if tier == "nvme":
            offload["nvme_path"] = tempfile.gettempdir()
        zero[f"offload_{what.removesuffix('s')}"] = {"device": tier, **pinning, **offload}
    if zero["stage"] == 3:
        zero["stage3_gather_16bit_weights_on_model_save"] = True
    zero.update(options)
    return config


def with_deepspeed(settings: Settings) -> Wrapped:
    checkpoint = Checkpoint(settings)
    install_accelerator(settings.gpu_bytes)
    config, is_stage_3 = configuration(settings), settings.strategy["zero_stage"] == 3
    place: AbstractContextManager[Any] = GPU
    if is_stage_3 and settings.strategy["init"] == "sharded":
        place = deepspeed.zero.Init(config_dict_or_path=config)
    model = checkpoint.model(place)
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    engine, *_ = deepspeed.initialize(
        model=model,
        model_parameters=trained if settings.trains else None,
        config=config,
        dist_init_required=False,
    )

    def save() -> Any:
        if is_stage_3:
            return engine._zero3_consolidated_16bit_state_dict()
        return clone_tensors_for_torch_save(model.state_dict())

    # The engine counts micro-batches itself, so its step runs after each.
    return Wrapped(engine, engine.step, save, engine.backward, between_micro_batches=engine.step)
