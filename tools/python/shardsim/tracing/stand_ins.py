"""Work that a probe does not do: it makes empty results and gradients of the right shapes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from shardsim.tracing.layout import Layout
from shardsim.tracing.recorder import Recorder
from shardsim.tracing.values import tensors_in

Description = tuple[tuple[int, ...], tuple[int, ...], torch.dtype]  # Shape, strides and dtype.


def describe(tensor: Tensor) -> Description:
    return tuple(tensor.shape), tensor.stride(), tensor.dtype


class StandIn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, recorder: Recorder, results: list[Description], *inputs: Tensor) -> Any:
        ctx.recorder, ctx.inputs = recorder, [describe(tensor) for tensor in inputs]
        ctx.set_materialize_grads(False)
        with recorder.paused():
            return tuple(
                torch.empty_strided(shape, strides, dtype=dtype)
                for shape, strides, dtype in results
            )

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        with ctx.recorder.paused():
            gradients = [
                torch.empty(shape, dtype=dtype) if needed else None
                for (shape, _, dtype), needed in zip(
                    ctx.inputs, ctx.needs_input_grad[2:], strict=True
                )
            ]
        return None, None, *gradients


@contextmanager
def skipping_twins(layout: Layout, twins: dict[int, int], recorder: Recorder) -> Iterator[None]:
    """A block returns what its twin did, emptily, when it gets inputs of the same shapes."""
    answers: dict[Any, Any] = {}

    def run_forward(twin: int, plain: Any, *args: Any, **kwargs: Any) -> Any:
        inputs = tensors_in((args, kwargs))
        question = (twin, *map(describe, inputs))
        if question in answers:
            answered_by, leaves, structure, results = answers[question]
            made = StandIn.apply(recorder, list(results.values()), *inputs)
            leaves = list(leaves)
            for position, tensor in zip(results, made, strict=True):
                leaves[position] = tensor
            recorder.add("skipped", number=answered_by, writes=[*map(recorder.storage, made)])
            return tree_unflatten(leaves, structure)
        output = plain(*args, **kwargs)
        leaves, structure = tree_flatten(output)
        results = {i: describe(leaf) for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)}
        others = [None if i in results else leaf for i, leaf in enumerate(leaves)]
        answers[question] = recorder.block, others, structure, results
        return output

    with ExitStack() as stack:
        for block, twin in twins.items():
            module = layout.modules[block].module
            stack.enter_context(
                patch.object(module, "forward", partial(run_forward, twin, module.forward))
            )
        yield
