"""Traces one variant of a model: one precision, one attention and one range of lengths."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import torch

from shardsim.tracing.cuda import cuda_behaviour
from shardsim.tracing.fake_tensors import fake_tensors
from shardsim.tracing.layout import Layout, transposed_linear
from shardsim.tracing.probe import Probe
from shardsim.tracing.program import Program, ProgramWriter
from shardsim.tracing.rows import ABSENT, Quantity, Row
from shardsim.tracing.scaling import Measurements, Point, Scaling
from shardsim.tracing.subject import Subject

# For each, the weights' dtype and whether autocast is on. fp16 takes the same code as bf16.
PRECISIONS = {
    "fp32": (torch.float32, False),
    "half": (torch.bfloat16, False),
    "fp32-autocast": (torch.float32, True),
    "half-autocast": (torch.bfloat16, True),
}
USUAL_STEP = 256  # Between the probes' lengths. Scans pad to multiples of up to this.
OFF_STEP = 8  # The checking probe is this much longer, which leaves attention's masks aligned.


@dataclass(frozen=True)
class Variant:
    precision: str
    attention: str
    shortest: int
    longest: int  # 0: no limit.

    def lengths(self, wanted: int) -> list[int]:
        """Three within the range, or one of 0. They end near `wanted`, if that is given."""
        if not self.shortest:
            return [0]
        step = USUAL_STEP * max(1, wanted // (3 * USUAL_STEP))
        while True:
            first = -(-self.shortest // step) * step
            if step == 1 or not self.longest or first + 2 * step + OFF_STEP <= self.longest:
                return [first, first + step, first + 2 * step]
            step //= 2


@dataclass
class Traced:
    """Plain data, which a worker process can return."""

    variant: Variant
    programs: dict[str, Row]  # For a batch of "one", and of "many".
    modules: list[dict[str, Any]]
    parameters: list[dict[str, Any]]
    buffer_bytes: int
    linears: set[int] = field(default_factory=set)
    read: set[int] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    approximate: bool = False


def with_formulas(program: Row, scaling: Scaling, found: Measurements, point: Point) -> Row:
    done: dict[int, Row] = {}

    def convert(word: Any) -> Any:
        if isinstance(word, Quantity):
            return scaling.formula(word, found, point)
        if not isinstance(word, Row):
            return word
        if id(word) not in done:
            steps = tuple(tuple(map(convert, step)) for step in word.steps)
            done[id(word)] = Row(word.table, steps)
        return done[id(word)]

    converted: Row = convert(program)
    return converted


def describe_modules(layout: Layout) -> list[dict[str, Any]]:
    described = []
    for number, entry in enumerate(layout.modules):
        module = entry.module
        row = {"name": entry.name, "parent": entry.parent, "block": entry.block == number}
        if layout.is_linear(module):
            row |= {
                "weight": layout.parameter_number[module.weight],
                "bias": layout.parameter_number.get(module.bias, ABSENT),
                "transposed": isinstance(module, transposed_linear()),
                "head": module is layout.head,
            }
        described.append(row)
    return described


def trace_variant(subject: Subject, variant: Variant, wanted_length: int) -> Traced:
    dtype, autocast = PRECISIONS[variant.precision]
    lengths = variant.lengths(wanted_length)
    check_length = lengths[-1] and lengths[-1] + OFF_STEP
    points = [(batch, length) for length in reversed(lengths) for batch in (2, 3)]
    points.append((5, check_length))

    with cuda_behaviour(fake=True), fake_tensors() as values:
        model = subject.build(dtype, variant.attention, values).train()
        layout = Layout(model, subject)
        for entry in layout.parameters:  # The simulator derives what freezing saves.
            entry.tensor.requires_grad_(
                entry.tensor.is_floating_point() or entry.tensor.is_complex()
            )
        values.guesses = 0

        def run(point: Point, twins: dict[int, int]) -> Probe:
            probe = Probe(subject, layout, values, twins)
            probe.run(subject.inputs(*point, dtype, values), autocast)
            return probe

        def program_at(point: Point, twins: dict[int, int]) -> tuple[Program, Measurements, Point]:
            probe = run(point, twins)
            program = ProgramWriter(
                probe, caches_casts=variant.precision == "fp32-autocast"
            ).write()
            return program, Measurements(probe.recorder), point

        whole = {"many": program_at(points[0], {})}  # Only this probe runs every block.
        twins = whole["many"][0].twins
        # A batch of one takes other code: many a copy becomes a view.
        whole["one"] = program_at((1, check_length), twins)
        others = {point: Measurements(run(point, twins).recorder) for point in points[1:]}

    scaling = Scaling({points[0]: whole["many"][1], **others}, twins)
    traced = Traced(
        variant,
        {name: with_formulas(p.row, scaling, found, at) for name, (p, found, at) in whole.items()},
        describe_modules(layout),
        [
            {
                "name": p.name,
                "module": p.module,
                "trainable": p.trainable,
                "shape": [*p.tensor.shape],
            }
            for p in layout.parameters
        ],
        layout.buffer_bytes,
        warnings=list(subject.warnings),
        approximate=scaling.approximate,
    )
    for program, _, _ in whole.values():
        traced.linears |= program.linears
        traced.read |= program.read
    if values.guesses:
        traced.warnings.append(
            "it reads values that depend on the weights; each was guessed to be 1 or false"
        )
    return traced
