"""Runs transformers' Trainer, which sets the framework up through accelerate."""

from __future__ import annotations

import os
import tempfile
from contextlib import nullcontext
from typing import Any

import torch
import transformers

from reference.counting import with_deepspeed
from reference.counting.meter import Meter
from reference.counting.models import Checkpoint, batch_of, checkpointing_arguments, with_adapters
from reference.counting.settings import Json, Settings
from reference.counting.with_pytorch import SHARDING


class Phases(transformers.TrainerCallback):
    """Trainer has no event between forward and backward, so both count as `backward`."""

    def __init__(self, meter: Meter, steps: int) -> None:
        self.meter, self.steps = meter, steps

    def on_step_begin(self, _args: Any, state: Any, *_more: Any, **_named: Any) -> None:
        if state.global_step == self.steps - 1:
            self.meter.start_steady_step(self.meter.phase)
        self.meter.enter("backward")

    def on_pre_optimizer_step(self, *_args: Any, **_named: Any) -> None:
        self.meter.enter("optimizer")

    def on_step_end(self, *_args: Any, **_named: Any) -> None:
        if self.meter.steady:
            self.meter.end_steady_step()


def fsdp_arguments(settings: Settings) -> Json:
    """`accelerate launch` passes its configuration file on in the environment."""
    options, sharding = settings.options, settings.strategy["sharding"]
    variables: Json = {
        "VERSION": settings.framework[-1],
        "AUTO_WRAP_POLICY": "TRANSFORMER_BASED_WRAP",
        "OFFLOAD_PARAMS": bool(settings.offload),
        "CPU_RAM_EFFICIENT_LOADING": settings.strategy["init"] == "rank0",
        "RESHARD_AFTER_FORWARD": sharding == "full",
    }
    if settings.framework == "fsdp1":
        variables |= {
            "RESHARD_AFTER_FORWARD": SHARDING[sharding],
            "SHARDING_STRATEGY": SHARDING[sharding],
            "USE_ORIG_PARAMS": options.get("use_orig_params", False),
            "FORWARD_PREFETCH": options.get("forward_prefetch", False),
            "BACKWARD_PREFETCH": options.get("backward_prefetch", "BACKWARD_PRE").replace(
                "none", "NO_PREFETCH"
            ),
            "SYNC_MODULE_STATES": settings.strategy["init"] == "rank0",
        }
    os.environ["ACCELERATE_USE_FSDP"] = "true"
    for name, value in variables.items():
        os.environ[f"FSDP_{name}"] = str(value).lower() if isinstance(value, bool) else value
    return {}


def framework_arguments(settings: Settings) -> Json:
    if settings.framework == "deepspeed":
        with_deepspeed.install_accelerator(settings.gpu_bytes)
        config = with_deepspeed.configuration(settings)
        config["optimizer"]["params"]["lr"] = "auto"
        return {"deepspeed": config, "max_grad_norm": config["gradient_clipping"]}
    if settings.framework.startswith("fsdp"):
        return fsdp_arguments(settings)
    unused = settings.options.get("find_unused_parameters", False)
    return {"ddp_find_unused_parameters": unused} if settings.framework == "ddp" else {}


def training_arguments(settings: Settings) -> Json:
    workload = settings.workload
    half = settings.compute_dtype if settings.mixed else settings.autocast_dtype
    fused = workload["optimizer_impl"] == "fused"
    evaluation = workload["eval"] or {}
    return {
        "max_steps": settings.steps,
        "per_device_train_batch_size": workload["micro_batch"],
        "gradient_accumulation_steps": workload["grad_accum"],
        "gradient_checkpointing": workload["checkpointing"] == "full",
        "gradient_checkpointing_kwargs": checkpointing_arguments(settings),
        "bf16": half == torch.bfloat16,
        "fp16": half == torch.float16,
        "optim": "adamw_torch_fused" if fused else "adamw_torch",
        "per_device_eval_batch_size": evaluation.get("micro_batch", 1),
        "eval_accumulation_steps": evaluation.get("accumulation_steps") or None,
        "save_strategy": "no",
        "report_to": [],
        "disable_tqdm": True,
        "remove_unused_columns": False,
        "dataloader_pin_memory": False,
        **framework_arguments(settings),
    }


def model_of(checkpoint: Checkpoint) -> torch.nn.Module:
    """Under ZeRO-3, transformers enters zero.Init by itself once the arguments exist."""
    settings, workload = checkpoint.settings, checkpoint.settings.workload
    sharded = settings.strategy["init"] == "sharded"
    model = checkpoint.build(nullcontext()) if sharded else checkpoint.load()
    if workload["lora"] and workload["checkpointing"] == "full":
        model.enable_input_require_grads()
    return with_adapters(model, settings)


def run_trainer(settings: Settings, meter: Meter) -> None:
    workload, checkpoint = settings.workload, Checkpoint(settings)
    evaluation = workload["eval"] or {}
    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(folder, **training_arguments(settings))
        samples = settings.steps * workload["grad_accum"] * workload["micro_batch"]
        trainer = transformers.Trainer(
            model_of(checkpoint),
            arguments,
            data_collator=lambda rows: batch_of(settings, len(rows), torch.device("cpu")),
            train_dataset=[{}] * samples * settings.world_size,
            compute_metrics=(lambda _: {}) if evaluation.get("keep_logits") else None,
            callbacks=[Phases(meter, settings.steps)],
        )
        trainer.train()
        if evaluation:
            meter.enter("eval")
            trainer.evaluate([{}] * evaluation.get("samples", 1))
