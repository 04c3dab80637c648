"""Runs TRL's trainers on samples of one word repeated, in which every token has a label."""

from __future__ import annotations

import copy
import dataclasses
import importlib
import tempfile
from contextlib import nullcontext
from typing import Any

import datasets
import tokenizers
import torch
import transformers
import trl
from torch.utils._python_dispatch import _disable_current_modes

from reference.counting.device import NAME, constant, nothing
from reference.counting.meter import Meter
from reference.counting.models import Checkpoint
from reference.counting.settings import Json, Settings
from reference.counting.with_trainer import Phases, model_of, training_arguments

# Logits that are never computed choose the first word, so no completion ends early.
WORDS = ("word", "<pad>", "<end>")
TILE_STAND_INS = ("_forward_tile", "_backward_tile", "_stats_tile", "_ratio_tile", "_jsd_tile")


def follow_cuda() -> None:
    """On CUDA, TRL's tiles go through Triton kernels, which allocate nothing."""
    if not hasattr(trl, "DistillationTrainer"):
        return
    for name in ("kernels.chunked_logprob", "kernels.chunked_divergence"):
        kernels = vars(importlib.import_module(f"trl.{name}"))
        kernels.update(dict.fromkeys(TILE_STAND_INS, nothing), _MM_OUT_DTYPE_DEVICES=(NAME,))
    for name in ("trainer.utils", "trainer.distillation_trainer"):
        vars(importlib.import_module(f"trl.{name}"))["_use_triton"] = constant(True)


def make_tokenizer() -> Any:
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}, WORDS[0])
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words,
        pad_token=WORDS[1],
        eos_token=WORDS[2],
        model_input_names=["input_ids", "attention_mask"],
    )
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }} {% endfor %}"
    return tokenizer


def text(tokens: int) -> str:
    return f"{WORDS[0]} " * tokens


def frozen_checkpoint(settings: Settings, config: Json) -> Checkpoint:
    own = copy.copy(settings)
    own.model, own.workload = config, settings.workload | {"lora": None}
    return Checkpoint(own)


@dataclasses.dataclass
class Recipe:
    """What sets one objective's job apart."""

    trainer: str
    sample: Json
    options: Json = dataclasses.field(default_factory=dict)
    second: Json | None = None  # The config of a reference or a teacher.
    second_argument: str = ""


def recipe_of(settings: Settings) -> Recipe:
    workload, length = settings.workload, settings.workload["seq_len"]
    prompt = (workload["rollout"] or {}).get("prompt_len", 1)
    answers = dict.fromkeys(("chosen", "rejected"), text(length - 2))
    generation = {"max_completion_length": length - prompt, "max_new_tokens": length - prompt}
    reference = workload["reference"]
    copies = reference == "copy" or (reference == "auto" and not workload["lora"])
    if workload["objective"] == "dpo":
        options = {"precompute_ref_log_probs": reference == "none"}
        second = settings.model if copies else None
        return Recipe("DPO", {"prompt": text(1), **answers}, options, second, "ref_model")
    if workload["objective"] == "pairwise":
        return Recipe("Reward", {name: text(1) + answer for name, answer in answers.items()})
    if workload["objective"] == "grpo":
        options = {
            "num_generations": 2,
            "beta": 0.04 if reference in ("copy", "adapters_off") else 0.0,
        }
        second = settings.model if reference == "copy" else None
        return Recipe("GRPO", {"prompt": text(prompt)}, generation | options, second)
    if workload["objective"] == "sft":
        return Recipe("SFT", {"input_ids": [0] * length})
    if hasattr(trl, "DistillationTrainer"):
        options = generation | {"beta": 0.5}
        return Recipe(
            "Distillation", {"prompt": text(prompt)}, options, workload["teacher"], "teacher_model"
        )
    turns = [("user", prompt), ("assistant", length - prompt)]
    sample = {"messages": [{"role": role, "content": text(tokens)} for role, tokens in turns]}
    options = generation | {"lmbda": 1.0 if workload["rollout"] else 0.0}
    return Recipe("GKD", sample, options, workload["teacher"], "teacher_model")


def use_one_parameter_group(trainer: Any) -> None:
    """DeepSpeed drops Trainer's empty groups, and the scheduler then misses them."""

    def create_optimizer(*_: Any) -> Any:
        trained = [weight for weight in trainer.model.parameters() if weight.requires_grad]
        trainer.optimizer = torch.optim.AdamW(trained, fused=True)
        return trainer.optimizer

    trainer.create_optimizer = create_optimizer


def run_trl(settings: Settings, meter: Meter) -> None:
    follow_cuda()
    workload, recipe = settings.workload, recipe_of(settings)
    checkpoint = Checkpoint(settings)
    second = frozen_checkpoint(settings, recipe.second) if recipe.second else None
    config_class = getattr(trl, f"{recipe.trainer}Config")
    known = {field.name for field in dataclasses.fields(config_class)}
    options = recipe.options | {"max_length": workload["seq_len"] + 1, "max_prompt_length": None}
    samples = (
        settings.steps * workload["grad_accum"] * workload["micro_batch"] * settings.world_size
    )
    common = training_arguments(settings)
    # Before TRL 1, a frozen model got an optimizer too if DeepSpeed's configuration named one.
    common.get("deepspeed", {}).pop("optimizer", None)
    with tempfile.TemporaryDirectory() as folder:
        arguments = config_class(
            folder,
            **common,
            **{name: value for name, value in options.items() if name in known},
        )
        more: Json = {}
        if recipe.trainer == "GRPO":
            more["reward_funcs"] = lambda completions, **_: [0.0] * len(completions)
        model = model_of(checkpoint)
        if second and recipe.second_argument:
            more[recipe.second_argument] = model_of(second)
        elif second:  # The trainer loads it from the policy's path.
            model.config._name_or_path = second.folder.name
            arguments.model_init_kwargs = dict(second.arguments)
        trainer = getattr(trl, f"{recipe.trainer}Trainer")(
            model=model,
            args=arguments,
            train_dataset=datasets.Dataset.from_list([recipe.sample] * samples),
            processing_class=make_tokenizer(),
            callbacks=[Phases(meter, settings.steps)],
            **more,
        )
        if settings.framework == "deepspeed":
            use_one_parameter_group(trainer)
        del model, more
        # Under any dispatch mode, autograd does not add a tied weight's gradients in place.
        with nullcontext() if settings.offload else _disable_current_modes():
            trainer.train()
