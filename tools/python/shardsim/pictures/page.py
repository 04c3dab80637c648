"""One HTML page that holds its charts, their data and the code that draws them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from html import escape
from importlib import resources
from string import Template
from typing import Any

import altair as alt
import pandas as pd
import vl_convert

from shardsim.pictures.charts import charts
from shardsim.pictures.details import point_details
from shardsim.pictures.style import GIB, bytes_text, seconds_text
from shardsim.pictures.sweep import words
from shardsim.results import Run, required_bytes

MOST_ROWS = 1000
# A column of the result, its heading, and how its cells are written.
FIGURES = {
    "verdict": ("verdict", "{}"),
    "hours": ("time (h)", "{:,.1f}"),
    "cost": ("cost", "{:,.0f}"),
    "goodput": ("goodput", "{:.1%}"),
    "required_bytes": ("GPU needs (GiB)", "{:,.1f}"),
    "peak_device_bytes": ("nvidia-smi (GiB)", "{:,.1f}"),
    "host_peak_bytes": ("host peak (GiB)", "{:,.1f}"),
    "nvme_peak_bytes": ("NVMe peak (GiB)", "{:,.1f}"),
    "step_time_s": ("step (s)", "{:,.3f}"),
    "tokens_per_s_per_gpu": ("tokens/s per GPU", "{:,.0f}"),
    "mfu": ("MFU", "{:.1%}"),
    "error": ("error", "{}"),
}


def vega_lite_version() -> str:
    """The version that Altair writes for, in vl-convert's spelling."""
    return ".".join(alt.SCHEMA_VERSION.lstrip("v").split(".")[:2])


def _tag(name: str, texts: Iterable[str]) -> str:
    return "".join(f"<{name}>{escape(text)}</{name}>" for text in texts)


def _tiles(figures: Mapping[str, str]) -> str:
    tiles = (f"<div>{_tag('dt', [key])}{_tag('dd', [text])}</div>" for key, text in figures.items())
    return f"<dl>{''.join(tiles)}</dl>"


def _run_overview(run: Run) -> str:
    summary = run.summary
    peak = required_bytes(summary)
    capacity = summary["capacity_bytes"]
    html = _tiles(
        {
            "Verdict": summary["verdict"],
            "GPU memory needed": f"{bytes_text(peak)} of {bytes_text(capacity)}",
            "Host RAM": bytes_text(summary["host_peak_bytes"]),
            "Step": seconds_text(summary["step_time_s"]),
            f"{run.counts.capitalize()}/s per GPU": f"{summary['tokens_per_s_per_gpu']:,.0f}",
            "MFU": f"{summary['mfu']:.1%}",
        }
    )
    notes = [f"Warning: {warning}" for warning in summary["warnings"]]
    if oom := summary["oom"]:
        notes.insert(
            0, f"Rank {oom['rank']} fails in {oom['phase']}, at {oom['op']}. {oom['cause']}"
        )
    return html + _tag("aside", notes)


def _study_overview(table: pd.DataFrame) -> str:
    counts = table["verdict"].value_counts() if "verdict" in table else pd.Series()
    figures = {verdict: counts.get(verdict, 0) for verdict in ("fits", "marginal", "fails")}
    figures = {"points": len(table), **figures, "invalid": len(table) - sum(figures.values())}
    return _tiles({name.capitalize(): f"{count:,}" for name, count in figures.items()})


def _cells(column: pd.Series[Any], pattern: str) -> list[str]:
    if str(column.name).endswith("_bytes"):
        column = column / GIB
    return ["" if pd.isna(cell) else pattern.format(cell) for cell in column]


def _study_table(table: pd.DataFrame) -> str:
    heading = "Points"
    if "frontier" in table and table["frontier"].any():
        table, heading = table[table["frontier"]].sort_values("hours"), "The frontier"
    if len(table) > MOST_ROWS:
        table, heading = table.head(MOST_ROWS), f"{heading}: the first {MOST_ROWS:,}"
    if "peak_device_bytes" in table:  # A job that fails has no cache to show.
        table = table.assign(
            required_bytes=required_bytes(table),
            peak_device_bytes=table["peak_device_bytes"].where(table["verdict"] != "fails"),
        )
    keys = table.attrs["varied"] or ["machine", "world_size", "settings"]
    columns = {key: list(table[key].map(words)) for key in keys if key in table}
    for key, (name, pattern) in FIGURES.items():
        if key in table and table[key].fillna(0).astype(bool).any():
            columns[name.replace("tokens", table.attrs["counts"])] = _cells(table[key], pattern)
    rows = "".join(f"<tr>{_tag('td', row)}</tr>" for row in zip(*columns.values(), strict=True))
    header = _tag("th", (name.split(".")[-1] for name in columns))
    return f"<h2>{heading}</h2><section><table><tr>{header}</tr>{rows}</table></section>"


def _script_data(data: object) -> str:
    """Without a "<", no text in the data can end its script element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def page(result: Run | pd.DataFrame, name: str) -> str:
    """The report of a result whose file is called `name`."""
    if isinstance(result, Run):
        title, scenario = f"{result.model} on {result.cluster}", result.scenario
        overview, table = _run_overview(result), ""
    else:
        title, scenario = f"{result.attrs['kind'].capitalize()}: {name}", result.attrs["scenario"]
        overview, table = _study_overview(result), _study_table(result)
    specs = {key: chart.to_dict(validate=False) for key, chart in charts(result).items()}
    template = resources.files("shardsim.pictures").joinpath("page.html").read_text("utf-8")
    return Template(template).substitute(
        title=escape(title),
        overview=overview,
        table=table,
        scenario=escape(scenario),
        specs=_script_data(specs),
        details=_script_data({} if isinstance(result, Run) else point_details(result, specs)),
        library=vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;", vega_lite_version()),
    )
