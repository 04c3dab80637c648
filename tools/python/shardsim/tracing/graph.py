"""A model's traced variants as one graph file. docs/tracing.md gives the format."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from shardsim.tracing.repeats import block_kinds
from shardsim.tracing.rows import ABSENT, Row
from shardsim.tracing.scaling import Formula
from shardsim.tracing.subject import Subject
from shardsim.tracing.variants import Traced, Variant

LIBRARIES = ("torch", "transformers", "diffusers", "timm", "monai")


class Graph(dict[str, Any]):
    """A traced model. Give it as `model=`, or save it and name the file."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """The file is replaced whole or not at all."""
        target = Path(path)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            draft = Path(folder, "graph.json")
            draft.write_text(json.dumps(self, indent=0) + "\n", encoding="utf-8")
            draft.replace(target)

    def __repr__(self) -> str:
        return f"<traced graph of {self['name']}>"


class Tables:
    """Stores each row once. Steps name it by its position."""

    def __init__(self) -> None:
        self.rows: dict[str, dict[Any, int]] = {
            table: {} for table in ("sizes", "kernels", "backwards", "programs")
        }

    def word(self, word: Any) -> Any:
        text: str | tuple[str, ...]
        if isinstance(word, Formula):
            table, text = self.rows["sizes"], str(word)
        elif isinstance(word, Row):
            steps = tuple(" ".join(str(self.word(item)) for item in step) for step in word.steps)
            table = self.rows[word.table]
            text = steps if word.table == "programs" else "; ".join(steps)
        else:
            return word
        return table.setdefault(text, len(table))

    def numbered(self, program: Row) -> Row:
        """The program with positions in place of its rows, which are quick to compare."""
        positions: dict[int, Any] = {}
        for step in program.steps:
            for word in step:
                if id(word) not in positions:
                    positions[id(word)] = self.word(word)
        steps = tuple(tuple(positions[id(word)] for word in step) for step in program.steps)
        return Row(program.table, steps)


def variants_of(
    subject: Subject, precisions: Sequence[str], attention: str | None
) -> list[Variant]:
    attentions = [name for name in subject.attentions if name == attention] or subject.attentions
    ranges = [(0, 0)]
    if subject.length:
        limit = subject.longest or sys.maxsize
        starts = [1, *sorted({window for window in subject.windows if 16 <= window < limit - 16})]
        ranges = [
            *zip(starts, [*(start - 1 for start in starts[1:]), subject.longest], strict=True)
        ]
    return [Variant(p, a, *lengths) for a in attentions for p in precisions for lengths in ranges]


def describe_weights(traced: list[Traced], kinds: dict[int, int]) -> dict[str, list[list[str]]]:
    linears = set().union(*(one.linears for one in traced))
    read = set().union(*(one.read for one in traced))
    used = set(read)
    modules = []
    for number, module in enumerate(traced[0].modules):
        words = ["block", kinds[number]] if module["block"] else ["module"]
        if "weight" in module and (number in linears or module["weight"] not in read):
            kind = "head" if module["head"] and number in linears else "linear"
            words = [kind, module["weight"], module["bias"], int(module["transposed"])]
            used |= {module["weight"], module["bias"]} if number in linears else {ABSENT}
        modules.append([module["name"], " ".join(map(str, [module["parent"], *words]))])
    parameters = []
    for number, parameter in enumerate(traced[0].parameters):
        state = "frozen" if not parameter["trainable"] else "trains" if number in used else "unused"
        words = [parameter["module"], state, *parameter["shape"]]
        parameters.append([parameter["name"], " ".join(map(str, words))])
    return {"modules": modules, "parameters": parameters}


def assemble(subject: Subject, traced: list[Traced], wanted_length: int) -> Graph:
    tables = Tables()
    graphs, programs = [], []
    for one in traced:
        for batch, program in one.programs.items():
            programs.append(tables.numbered(program))
            graphs.append(
                vars(one.variant)
                | {
                    "batch": batch,
                    "probed": one.variant.lengths(wanted_length)[-1],
                    "approximate": one.approximate,
                    "program": tables.word(programs[-1]),
                }
            )
    blocks = [number for number, module in enumerate(traced[0].modules) if module["block"]]
    return Graph(
        format="shardsim-graph",
        version=1,
        name=subject.name,
        software={n: str(sys.modules[n].__version__) for n in LIBRARIES if n in sys.modules},
        **subject.facts,
        length=subject.length,
        warnings=list(dict.fromkeys(warning for one in traced for warning in one.warnings)),
        buffer_bytes=max(one.buffer_bytes for one in traced),
        graphs=graphs,
        **describe_weights(traced, block_kinds(programs, blocks)),
        **{
            name: [list(r) if isinstance(r, tuple) else r for r in rows]
            for name, rows in tables.rows.items()
        },
    )
