"""Finds the blocks of which the simulator may play a few and copy the rest."""

from __future__ import annotations

from collections import Counter
from itertools import pairwise
from typing import Any

from shardsim.tracing.rows import ABSENT, Row, Step


def groups_of(step: Step) -> list[tuple[Any, ...]]:
    """The runs of words between bars."""
    bars = [-1, *(i for i, word in enumerate(step) if word == "|"), len(step)]
    return [step[start + 1 : end] for start, end in pairwise(bars)]


def wiring_of_blocks(program: Row) -> dict[int, Any]:
    """For each block that only continues from the one before it, its program and how it is fed."""
    steps = program.steps
    calls = [(at, groups_of(step)) for at, step in enumerate(steps) if step[0] == "block"]
    times_called = Counter(head[1] for _, (head, *_) in calls)
    value_uses = Counter(value for _, call in calls for value in set(call[2]))
    value_uses.update(value for s in steps if s[0] == "node" for value in groups_of(s)[1])
    value_uses.update(step[3] for step in steps if step[0] == "linear")
    freed_at = {step[1]: at for at, step in enumerate(steps) if step[0] == "free"}

    wiring = {}
    for i in range(1, len(calls) - 2):
        (_, before), (start, call), (end, after) = calls[i - 1 : i + 2]
        (_, module, row), storages, values, made_storages, made_values = call
        between = steps[start + 1 : end]
        if (
            before[0][1] < module < after[0][1]
            and times_called[module] == 1
            and [*map(len, before[3:])] == [*map(len, call[3:])]
            and all(step[0] == "free" for step in between)
            and all(value_uses[v] <= (v in after[2]) for v in made_values if v != ABSENT)
            and all(
                freed_at.get(s, len(steps)) < calls[i + 2][0] for s in made_storages if s != ABSENT
            )
        ):

            def relative(numbers: Any, *made: tuple[int, ...]) -> tuple[Any, ...]:
                places = {n: (age, i) for age, part in enumerate(made) for i, n in enumerate(part)}
                return tuple(n if n == ABSENT else places.get(n, n) for n in numbers)

            used = (*storages, *(step[1] for step in between))
            wiring[module] = (
                row,
                relative(used, made_storages, before[3]),
                relative(values, before[4]),
            )
    return wiring


def block_kinds(programs: list[Row], blocks: list[int]) -> dict[int, int]:
    """Numbers blocks so that those which are alike in every program agree. Others get ABSENT."""
    wirings = [wiring_of_blocks(program) for program in programs]
    kinds: dict[Any, int] = {}
    return {
        block: kinds.setdefault(tuple(wiring[block] for wiring in wirings), len(kinds))
        if all(block in wiring for wiring in wirings)
        else ABSENT
        for block in blocks
    }
