"""The parts of a graph before they are written as text. docs/tracing.md gives the format."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

import torch

Site = Hashable
Step = tuple[Any, ...]  # Words, numbers, quantities and rows.
ABSENT = -1


@dataclass(frozen=True)
class Quantity:
    """A number that depends on the batch and the length, as one probe found it.

    Its `site` finds it again in the other probes. A loop may pass a site more often at another
    size; `over_loop` then says what of all the passes it is to follow.
    """

    value: int
    site: Site = field(compare=False)
    block: int = field(compare=False)
    over_loop: Literal["total", "mean", "held"] = field(compare=False)


@dataclass(frozen=True)
class Row:
    """An entry of one of the file's tables. Equal rows are stored once."""

    table: Literal["kernels", "backwards", "programs"]
    steps: tuple[Step, ...]


def dtype_word(dtype: torch.dtype) -> str:
    """`half` becomes bf16 or fp16 when the graph is played."""
    if dtype.is_floating_point or dtype.is_complex:
        return {1: "int8", 2: "half", 4: "fp32"}.get(dtype.itemsize, "fp64")
    return {4: "int32", 8: "int64"}.get(dtype.itemsize, "int8")
