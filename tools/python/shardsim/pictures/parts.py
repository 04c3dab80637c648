"""What the memory and the step of each point of a sweep or a plan are made of."""

from __future__ import annotations

from typing import Any

import altair as alt
import pandas as pd

from shardsim.pictures import style
from shardsim.pictures.run import CATEGORIES
from shardsim.pictures.style import GIB, Chart, chart_of
from shardsim.results import required_bytes

REST = "context, NCCL, fragmentation"
MEMORY_COLOURS = {REST: style.GREY, **dict(CATEGORIES.values())}
TIME_PARTS = {
    "compute_s": ("compute", style.BLUE),
    "communication_s": ("exposed communication", style.ORANGE),
    "offload_s": ("offload", style.GREEN),
    "idle_s": ("idle", style.GREY),
}
TIME_COLOURS = dict(TIME_PARTS.values())


def has_parts(table: pd.DataFrame) -> bool:
    """Files of the first release have none."""
    return "compute_s" in table


def memory_parts(table: pd.DataFrame) -> pd.DataFrame:
    """GiB that add up to what a GPU needs."""
    parts = pd.DataFrame({words: table[f"{name}_bytes"] for name, (words, _) in CATEGORIES.items()})
    parts["buffers"] += table["workspace_bytes"]
    parts.insert(0, REST, required_bytes(table) - parts.sum(axis="columns"))
    return parts / GIB


def time_parts(table: pd.DataFrame) -> pd.DataFrame:
    """Seconds that add up to the step."""
    return pd.DataFrame({words: table[name] for name, (words, _) in TIME_PARTS.items()})


def stacked(
    points: pd.DataFrame,
    parts: pd.DataFrame,
    colours: dict[str, str],
    axes: tuple[str, str],
    top: float | None = None,
) -> Chart:
    """A bar for each point, and a panel for each series.

    With `top`, all panels end there and show the capacity; otherwise each has its own scale.
    """
    parts = parts.loc[points.index]
    tops = parts.cumsum(axis="columns")
    total = tops.iloc[:, -1]
    about = points[
        ["row_id", "x", "series", "point", "verdict", "capacity", "capacity_label"]
    ].assign(
        total=[f"{size:,.0f}" if size >= 99.5 else f"{size:.3g}" for size in total],
        end=total.clip(upper=top),
    )
    bars = pd.concat(
        about.assign(
            part=name,
            size=parts[name],
            low=(tops[name] - parts[name]).clip(upper=top),
            high=tops[name].clip(upper=top),
        )
        for name in parts.columns
    ).query("size > 0")
    columns = points["x"].unique().tolist()
    x = (
        alt.X("x:O", title=axes[0])
        .scale(domain=columns)
        .axis(labelAngle=0 if len(columns) <= 10 else -45)
    )
    y = alt.Y("high:Q", title=axes[1]).axis(tickCount=5)
    base = chart_of(bars)
    layers: list[Any] = [
        base.mark_bar().encode(
            x=x,
            y=y.scale(domain=[0, 1.08 * top], nice=False) if top else y,
            y2="low:Q",
            color=style.colours("part", dict(reversed(colours.items())), bars["part"]),
            opacity=alt.when(alt.datum.verdict == "fails")
            .then(alt.value(0.35))
            .otherwise(alt.value(1)),
            tooltip=[
                alt.Tooltip("point:N"),
                alt.Tooltip("part:N"),
                alt.Tooltip("size:Q", title=axes[1], format=",.3~r"),
            ],
        ),
        base.transform_aggregate(groupby=["x", "end", "total"])
        .mark_text(dy=-6, fontSize=10, color=style.INK)
        .encode(x=x, y="end:Q", text="total:N"),
    ]
    if top:
        layers.append(style.limit_line(base, "capacity", "capacity_label"))
    series = list(points["series"].unique())
    across = 1 if len(series) == 1 else 2
    chart: Chart = (
        alt.layer(*layers)
        .properties(width=style.WIDTH // across - 50, height=190)
        .facet(alt.Facet("series:N", title=None, sort=series), columns=across)
        .resolve_scale(x="independent", y="shared" if top else "independent")
    )
    return chart
