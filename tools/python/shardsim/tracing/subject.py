"""What is to be traced: a way to build a model, to make a batch, and to get a loss."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shardsim.errors import InputError
from shardsim.tracing.values import Values, tensors_in

Inputs = tuple[tuple[Any, ...], dict[str, Any]]
ANY_ATTENTION = "any"


def mean_squared_error(output: Any) -> Tensor:
    """In fp32, against a target that is part of no batch."""
    results = [tensor for tensor in tensors_in(output) if tensor.requires_grad]
    if not results:
        raise InputError("the module returns no tensor that depends on a weight; give it a loss")
    total, *others = (
        F.mse_loss(y.float(), torch.empty_like(y, dtype=torch.float32)) for y in results
    )
    return sum(others, total)


@dataclass
class Subject:
    name: str
    build: Callable[[torch.dtype, str, Values], nn.Module]  # From the dtype and the attention.
    inputs: Callable[[int, int, torch.dtype, Values], Inputs]  # From the batch and the length.
    loss: Callable[[Any], Tensor] | None = None  # None: the output's own, or else a stand-in.
    attentions: tuple[str, ...] = (ANY_ATTENTION,)
    length: int = 0  # The usual one; 0 if the inputs have no length that varies.
    longest: int = 0  # 0: no limit.
    windows: tuple[int, ...] = ()  # Lengths from which the model takes other code.
    blocks: tuple[type, ...] = ()
    predicts_tokens: bool = False  # Its output embeddings feed a causal language model's loss.
    facts: dict[str, Any] = field(default_factory=dict)  # For the file's header.
    warnings: list[str] = field(default_factory=list)

    def loss_of(self, output: Any) -> Tensor:
        if self.loss:
            return self.loss(output)
        own = output.get("loss") if isinstance(output, dict) else getattr(output, "loss", output)
        if isinstance(own, Tensor) and own.numel() == 1:
            return own
        warning = "the module returns no loss, so a mean squared error in fp32 is assumed"
        if warning not in self.warnings:
            self.warnings.append(warning)
        return mean_squared_error(output)
