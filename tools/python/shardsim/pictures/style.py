"""Colours, shapes and wording that all charts share."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import altair as alt
import pandas as pd

Chart = alt.Chart | alt.LayerChart | alt.FacetChart | alt.VConcatChart

GIB = 2**30
WIDTH, HEIGHT = 720, 340

# Okabe and Ito's palette, which people with any common colour blindness can tell apart.
BLUE, SKY, GREEN, YELLOW = "#0072B2", "#56B4E9", "#009E73", "#F0E442"
ORANGE, VERMILION, PURPLE = "#E69F00", "#D55E00", "#CC79A7"
INK, GREY, PALE = "#222222", "#8C8C8C", "#DDDDDD"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION, INK, GREY)

CROSS = "M-1,-.6L-.6,-1L0,-.4L.6,-1L1,-.6L.4,0L1,.6L.6,1L0,.4L-.6,1L-1,.6L-.4,0Z"
VERDICT_SHAPES = {"fits": "circle", "marginal": "triangle-up", "fails": CROSS}


def chart_of(table: pd.DataFrame) -> alt.Chart:
    """A chart that carries its data, however long, with NaN as null."""
    return alt.Chart({"values": json.loads(table.to_json(orient="records", double_precision=12))})


def title(text: str, subtitle: str = "") -> alt.TitleParams:
    return alt.TitleParams(text, subtitle=textwrap.wrap(subtitle, 125))


def colours(field: str, palette: Mapping[str, str], used: Any, **legend: Any) -> alt.Color:
    """Fixed colours, with a legend of only those that are used."""
    present = set(used)
    names = [name for name in palette if name in present]
    scale = alt.Scale(domain=names, range=[palette[name] for name in names])
    return alt.Color(f"{field}:N", scale=scale, legend=alt.Legend(title=None, **legend))


def series_colours(field: str, names: Sequence[str], heading: str) -> alt.Color:
    if len(names) <= len(SERIES):
        scale = alt.Scale(domain=list(names), range=list(SERIES[: len(names)]))
    else:
        scale = alt.Scale(domain=list(names), scheme="viridis")
    legend = alt.Legend(title=heading, symbolType="square", symbolOpacity=1) if heading else None
    return alt.Color(f"{field}:N", scale=scale, legend=legend)


def verdict_shapes(used: Any) -> alt.Shape:
    names = [name for name in VERDICT_SHAPES if name in set(used)]
    scale = alt.Scale(domain=names, range=[VERDICT_SHAPES[name] for name in names])
    legend = alt.Legend(title="verdict", symbolFillColor=INK) if names != ["fits"] else None
    return alt.Shape("verdict:N", scale=scale, legend=legend)


def limit_line(
    base: alt.Chart,
    field: str,
    label: str,
    axis: Literal["x", "y"] = "y",
    colour: alt.Color | None = None,
) -> Any:
    """A dashed line across the chart at each value of `field`, with the text of `label`.

    With `colour`, each line has that of its `series`.
    """
    once = base.transform_filter(f"isValid(datum.{field})").transform_aggregate(
        groupby=[field, label, *(["series"] if colour else [])]
    )
    place: dict[str, Any] = {axis: f"{field}:Q"}
    words: dict[str, Any] = {"x": "width", "dx": -4, "dy": -8, "align": "right"}
    if axis == "x":
        words = {"y": 0, "dx": -4, "dy": 9, "align": "right"}
    words |= {"fontWeight": "bold", "color": INK}
    text = once.encode(text=f"{label}:N", **place)
    rule = once.mark_rule(color=INK, strokeDash=[6, 4], strokeWidth=1.3).encode(**place)
    return alt.layer(
        rule.encode(color=colour) if colour else rule,
        text.mark_text(stroke="white", strokeWidth=4, strokeJoin="round", aria=False, **words),
        text.mark_text(**words),
    )


def log_ticks(low: float, high: float) -> list[float]:
    """1, 2, 5, 10 and so on, or finer steps where those would be too few."""
    steps = (1, 2, 5) if high > 10 * low else (1, 1.5, 2, 3, 4, 5, 7)
    ticks = (float(f"{step}e{power}") for power in range(-6, 13) for step in steps)
    return [tick for tick in ticks if low <= tick <= high]


def byte_unit(largest: float) -> tuple[str, int]:
    return ("GiB", GIB) if largest >= 2 * GIB else ("MiB", 2**20)


def time_unit(longest: float) -> tuple[str, float]:
    return ("s", 1.0) if longest >= 1 else ("ms", 1e-3)


def seconds_text(seconds: float) -> str:
    if seconds >= 99.95:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def count_text(count: float) -> str:
    for size, name in ((1e12, "trillion"), (1e9, "billion"), (1e6, "million")):
        if count >= size:
            return f"{count / size:,.4g} {name}"
    return f"{count:,.0f}"


def bytes_text(size: float) -> str:
    name, unit = byte_unit(abs(size))
    return f"{size / unit:,.1f} {name}"


def styled(chart: Chart) -> Chart:
    text: dict[str, Any] = {"labelFontSize": 11, "titleFontSize": 12, "labelColor": "#444444"}
    result: Chart = (
        chart.configure(background="white", padding=12)
        .configure_view(stroke=None)
        .configure_title(
            anchor="start", fontSize=16, subtitleColor="#555555", subtitlePadding=5, offset=12
        )
        .configure_axis(gridColor="#EEEEEE", titleFontWeight="normal", labelLimit=360, **text)
        .configure_legend(labelLimit=320, titleLimit=320, **text)
        .configure_header(labelFontSize=12, labelFontWeight="bold", labelLimit=340)
    )
    return result
