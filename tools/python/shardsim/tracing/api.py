"""`shardsim.trace`."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn

from shardsim.tracing.from_module import from_module
from shardsim.tracing.graph import Graph, assemble, variants_of
from shardsim.tracing.variants import PRECISIONS, trace_variant


def trace(
    module: nn.Module,
    example_inputs: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    loss: Callable[[Any], Tensor] | None = None,
    blocks: Sequence[type] = (),
    name: str | None = None,
) -> Graph:
    """Records a module on fake tensors, as a model that `run` and the other functions take.

    `example_inputs` is a tensor, a tuple of arguments or a mapping of keywords, or a function that
    makes one of those from `batch`, or from `batch` and `length`. `loss` takes the module's output.
    `blocks` names the classes that checkpointing and FSDP wrap. The graph is saved to `output`.
    """
    subject = from_module(module, example_inputs, loss, blocks, name)
    variants = variants_of(subject, list(PRECISIONS), None)
    graph = assemble(subject, [trace_variant(subject, variant, 0) for variant in variants], 0)
    if output is not None:
        graph.save(output)
    return graph
