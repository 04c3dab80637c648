"""Turns a probe into programs: one for the model, which calls one for each kind of block."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from torch import nn

from shardsim.tracing.probe import Probe
from shardsim.tracing.recorder import Edge, Event
from shardsim.tracing.rows import ABSENT, Row, Step
from shardsim.tracing.schedule import schedule

POSITION = re.compile(r"idx|index|_id$|layer_num|depth|drop_prob")


def settings_of(block: nn.Module) -> tuple[Any, ...]:
    """Its plain attributes, less those that only say where it stands."""
    return tuple(
        (name, value)
        for module in block.modules()
        for name, value in vars(module).items()
        if isinstance(value, int | float | str | None) and not POSITION.search(name)
    )


class Frame:
    """One program, with its own numbering of storages and of values, which carry gradients."""

    def __init__(self, caller: Frame | None, module: int, first_parameter: int) -> None:
        self.caller, self.module, self.first_parameter = caller, module, first_parameter
        self.steps: list[Step] = []
        self.storages: dict[int, int] = {}
        self.values: dict[Edge, int] = {}
        self.own: set[int] = set()  # The storages that it made and has not freed.
        self.taken_storages: list[tuple[int, int]] = []  # The caller's number, and this one's.
        self.taken_values: list[tuple[int, int]] = []
        self.stands_for = ABSENT  # If the probe skipped this block, the one that ran in its place.
        self._storage_numbers, self._value_numbers = count(), count()

    def new_storage(self, storage: int) -> int:
        self.own.add(storage)
        return self.storages.setdefault(storage, next(self._storage_numbers))

    def new_value(self, edge: Edge) -> int:
        number = self.values[edge] = next(self._value_numbers)
        return number

    def take_storage(self, storage: int) -> None:
        assert self.caller
        number = next(self._storage_numbers)
        self.storages.setdefault(storage, number)
        self.taken_storages.append((self.caller.storage(storage), number))

    def take_value(self, edge: Edge) -> None:
        assert self.caller
        self.taken_values.append((self.caller.value(edge), self.new_value(edge)))

    def storage(self, storage: int) -> int:
        if storage not in self.storages and self.caller and storage in self.caller.storages:
            self.take_storage(storage)
        return self.storages.get(storage, ABSENT)

    def value(self, edge: Edge) -> int:
        if edge is None:
            return ABSENT
        if edge not in self.values:
            if edge[0] == ABSENT:
                parameter = edge[1] - self.first_parameter
                self.steps.append(("parameter", self.new_value(edge), parameter))
            elif self.caller and edge in self.caller.values:
                self.take_value(edge)
        return self.values.get(edge, ABSENT)


@dataclass
class Program:
    row: Row
    twins: dict[int, int]  # For each block that passes on only what it returns, the first like it.
    linears: set[int]  # Modules that ran as linear layers.
    read: set[int] = field(default_factory=set)  # Parameters that other operators took.


class ProgramWriter:
    def __init__(self, probe: Probe, caches_casts: bool) -> None:
        self.layout = probe.layout
        self.events = schedule(probe)
        self.frame = Frame(None, 0, 0)
        self.running = [0]
        self.deferred: list[Event] = []  # What a block frees of its caller's.
        self.last_use = {edge: at for at, e in enumerate(self.events) for edge in e.edges}
        self.calls = Counter(e.number for e in self.events if e.kind == "begin block")
        self.weights = {
            probe.recorder.storage(entry.tensor): number
            for number, entry in enumerate(self.layout.parameters)
            if caches_casts
        }
        self.blocks: dict[int, tuple[Frame, Row]] = {}
        self.kinds: dict[Any, tuple[int, Row]] = {}
        self.program = Program(Row("programs", ()), {}, set())
        self.at = 0

    def write(self) -> Program:
        for at, event in enumerate(self.events):
            self.at = at
            getattr(self, "_" + event.kind.replace(" ", "_"))(event)
        self.program.row = Row("programs", tuple(self.frame.steps))
        return self.program

    def _add(self, *words: Any) -> None:
        self.frame.steps.append(words)

    def _input(self, event: Event) -> None:
        self._add("input", event.made[0][1])

    def _sync(self, event: Event) -> None:
        self._add("sync")

    def _is_linear(self, module: int) -> bool:
        return self.layout.is_linear(self.layout.modules[module].module)

    def _enter(self, event: Event) -> None:
        if not self._is_linear(event.number):
            self.running.append(event.number)
            self._add("enter", event.number - self.frame.module)

    def _exit(self, event: Event) -> None:
        if not self._is_linear(event.number):
            self.running.pop()
            self._add("exit")

    def _kernel(self, event: Event) -> None:
        frame = self.frame
        made = [word for storage, size in event.made for word in (frame.new_storage(storage), size)]
        self._add("kernel", *event.words, "|", *made)
        is_cast = event.words[0].steps[0][:3:2] == ("_to_copy", "half")
        if is_cast and event.reads[0] in self.weights:
            self._add("cast", made[0], frame.value((ABSENT, self.weights[event.reads[0]])))

    def _free(self, event: Event) -> None:
        if event.number in self.frame.own:
            self.frame.own.remove(event.number)
            self._add("free", self.frame.storages[event.number])
        elif self.frame.caller:
            self.deferred.append(event)

    def _node(self, event: Event) -> None:
        frame = self.frame
        backward, gradients = event.words
        inputs = [frame.value(edge) for edge in event.edges]
        saved = [frame.storage(storage) for storage in event.reads]
        outputs = [
            word
            for output, gradient in enumerate(gradients)
            for word in (frame.new_value((event.node, output)), *(gradient or (ABSENT, "fp32")))
        ]
        # Sharded weights are gathered as their module is entered, and some are read from outside.
        parameters = {edge[1] for edge in event.edges if edge and edge[0] == ABSENT}
        self.program.read |= parameters
        owners = sorted({self.layout.parameters[p].module for p in parameters} - {*self.running})
        frame.steps += [("enter", owner - frame.module) for owner in owners]
        self._add("node", backward, "|", *inputs, "|", *saved, "|", *outputs)
        frame.steps += [("exit",)] * len(owners)

    def _linear(self, event: Event) -> None:
        frame = self.frame
        self.program.linears.add(event.number)
        source = frame.storage(event.reads[0]), frame.value(event.edges[0])
        result = frame.new_storage(event.writes[0]), frame.new_value(event.edges[1] or (0, ABSENT))
        self._add("linear", event.number - frame.module, *source, *result, *event.words)

    def _embedded(self, event: Event) -> None:
        if event.reads and event.edges[0] in self.frame.values:
            storage, value = self.frame.storage(event.reads[0]), self.frame.value(event.edges[0])
            self._add("embedded", storage, value)

    def _return(self, event: Event) -> None:
        storages = [self.frame.storage(storage) for storage in event.reads]
        self._add("return", "|", *storages, "|", *map(self.frame.value, event.edges))

    def _begin_block(self, event: Event) -> None:
        first_parameter = self.layout.modules[event.number].first_parameter
        self.frame = Frame(self.frame, event.number, first_parameter)
        self.running.append(event.number)
        for storage, edge in zip(event.reads, event.edges, strict=True):
            self.frame.take_storage(storage)
            self.frame.take_value(edge)

    def _skipped(self, event: Event) -> None:
        self.frame.stands_for = event.number
        for storage in event.writes:
            self.frame.new_storage(storage)

    def _end_block(self, event: Event) -> None:
        frame, caller = self.frame, self.frame.caller
        assert caller
        kept = sorted(frame.own - {*event.reads})
        passed = [
            edge
            for edge in frame.values
            if edge and edge[0] != ABSENT and edge not in caller.values and edge not in event.edges
            if self.last_use.get(edge, 0) > self.at
        ]
        storages, edges = [*event.reads, *kept], [*event.edges, *passed]
        self._add("return", "|", *map(frame.storage, storages), "|", *map(frame.value, edges))
        takes = ("take", "|", *(own for _, own in frame.taken_storages),
                 "|", *(own for _, own in frame.taken_values))  # fmt: skip
        row = Row("programs", (takes, *frame.steps))
        self.blocks[event.number] = frame, row
        if frame.stands_for != ABSENT:  # Beyond its arguments, it takes what its twin took.
            twin, row = self.blocks[frame.stands_for]
            frame.taken_storages += twin.taken_storages[len(frame.taken_storages) :]
            frame.taken_values += twin.taken_values[len(frame.taken_values) :]
        elif frame.own == {*event.reads} and not passed and self.calls[event.number] == 1:
            kind = row, settings_of(self.layout.modules[event.number].module)
            self.program.twins[event.number], row = self.kinds.setdefault(kind, (event.number, row))

        self.frame = caller
        self.running.pop()
        self._add(
            "block", event.number, row,
            "|", *(theirs for theirs, _ in frame.taken_storages),
            "|", *(theirs for theirs, _ in frame.taken_values),
            "|", *(caller.new_storage(s) if s in frame.own else ABSENT for s in storages),
            "|", *(caller.new_value(e) if e and e not in caller.values else ABSENT for e in edges),
        )  # fmt: skip
        while self.deferred:
            self._free(self.deferred.pop(0))
