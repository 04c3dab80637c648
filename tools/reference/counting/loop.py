"""A bare training loop over a model that some framework has wrapped."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from reference.counting.device import GPU, NAME, nothing
from reference.counting.meter import Meter
from reference.counting.models import batch_of
from reference.counting.settings import Settings


@dataclass
class Wrapped:
    """What the loop calls."""

    model: nn.Module
    update: Callable[[], Any]
    save: Callable[[], Any]
    backward: Callable[[Tensor], Any] = Tensor.backward
    between_micro_batches: Callable[[], Any] = nothing
    skip_reduction: Callable[[], AbstractContextManager[Any]] = nullcontext


def generate(model: nn.Module, prompt: Tensor, new_tokens: int) -> None:
    """GenerationMixin._sample with greedy choice, less the stopping rules, which read values."""
    fresh, cache = prompt, None
    for _ in range(new_tokens):
        output = model(input_ids=fresh, past_key_values=cache, use_cache=True, logits_to_keep=1)
        cache = output.past_key_values
        fresh = output.logits[:, -1].to(copy=True, dtype=torch.float32).argmax(dim=-1)[:, None]
        del output


class Loop:
    def __init__(self, settings: Settings, job: Wrapped, meter: Meter) -> None:
        self.settings, self.workload, self.job, self.meter = settings, settings.workload, job, meter
        self.batch = batch_of(settings, self.workload["micro_batch"], GPU)
        self.outputs: Any = None

    def autocast(self) -> AbstractContextManager[Any]:
        dtype = self.settings.autocast_dtype
        return torch.autocast(NAME, dtype) if dtype else nullcontext()

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        with self.autocast():
            outputs = self.job.model(**batch)
        if self.workload["keep_outputs"]:
            self.outputs = outputs
        return outputs.loss

    def train_step(self) -> None:
        for left in reversed(range(self.workload["grad_accum"])):
            with self.job.skip_reduction() if left else nullcontext():
                self.meter.enter("forward")
                loss = self.forward(self.batch)
                self.meter.enter("backward")
                self.job.backward(loss)
                del loss
                if left:
                    self.job.between_micro_batches()
        self.meter.enter("optimizer")
        self.job.update()

    @torch.no_grad()
    def inference_step(self) -> None:
        self.meter.enter(self.workload["mode"])
        for _ in range(self.workload["grad_accum"]):
            if self.workload["mode"] == "eval":
                self.forward(self.batch)
                continue
            with self.autocast():
                generate(self.job.model, self.batch["input_ids"], self.workload["new_tokens"])

    @torch.no_grad()
    def evaluate(self) -> None:
        self.meter.enter("eval")
        self.job.model.eval()
        batch = batch_of(self.settings, self.workload["eval"].get("micro_batch", 1), GPU)
        for _ in range(2):
            self.forward(batch)
        self.job.model.train()

    def run(self) -> None:
        step = self.train_step if self.settings.trains else self.inference_step
        for _ in range(self.settings.steps - 1):
            step()
        self.meter.start_steady_step(self.meter.phase)
        step()
        self.meter.end_steady_step()
        if self.workload["eval"]:
            self.evaluate()
            step()
        if self.workload["save"]:
            self.meter.enter("checkpoint")
            self.job.save()
