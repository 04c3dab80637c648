"""What the page shows of a point that is chosen: its parts, and the command that reruns it."""

from __future__ import annotations

import json
import math
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from shardsim.pictures import parts
from shardsim.pictures.style import seconds_text
from shardsim.pictures.sweep import words


def _rows_drawn(spec: object) -> Iterator[int]:
    if isinstance(spec, dict) and "row_id" in spec:
        yield spec["row_id"]
    elif isinstance(spec, dict | list):
        for item in spec.values() if isinstance(spec, dict) else spec:
            yield from _rows_drawn(item)


def _setting(value: object) -> str:
    """As YAML. A table holds mappings and lists as JSON text already."""
    if isinstance(value, str) and (value.startswith(("{", "[")) or value.isidentifier()):
        return value
    return json.dumps(
        None if value in ("", None) or (isinstance(value, float) and math.isnan(value)) else value,
        separators=(",", ":"),
    )


def command(document: str, settings: Mapping[str, Any]) -> str:
    flags = shlex.join(f"--set={key}={_setting(value)}" for key, value in settings.items())
    return f"printf %s {shlex.quote(document)} |\n  shardsim run - {flags}"


def point_details(table: pd.DataFrame, specs: object) -> dict[int, dict[str, Any]]:
    """For each row that `specs` draw, by its position."""
    if not parts.has_parts(table) or "document" not in table.attrs:
        return {}
    drawn = sorted(set(_rows_drawn(specs)))
    rows = table.iloc[drawn]
    document, varied = table.attrs["document"], table.attrs["varied"]
    named = varied or ["machine", "world_size", "settings"]
    details = {}
    for number, row, sizes, times in zip(
        drawn,
        rows.to_dict("records"),
        parts.memory_parts(rows).to_dict("records"),
        parts.time_parts(rows).to_dict("records"),
        strict=True,
    ):
        details[number] = {
            "title": "; ".join(f"{key} {words(row[key])}" for key in named),
            "memory": [
                (name, size, f"{size:,.2f} GiB") for name, size in sizes.items() if size > 0
            ],
            "time": [(name, time, seconds_text(time)) for name, time in times.items() if time > 0],
            "command": command(document, {key: row[key] for key in varied} or row.get("set", {})),
        }
    return details
