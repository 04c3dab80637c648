"""The chart of a plan."""

from __future__ import annotations

import altair as alt
import pandas as pd

from shardsim.errors import InputError
from shardsim.pictures import style
from shardsim.pictures.style import GIB, Chart, chart_of

COLUMNS = ["machine", "world_size", "settings", "hours", "cost", "frontier", "chosen", "verdict"]


def _limits(table: pd.DataFrame, currency: str) -> list[alt.LayerChart]:
    lines = []
    if deadline := table.attrs.get("deadline_hours"):
        line = pd.DataFrame([{"at": deadline, "label": f"deadline {deadline:,.4g} h"}])
        lines.append(style.limit_line(chart_of(line), "at", "label", axis="x"))
    if budget := table.attrs.get("budget"):
        line = pd.DataFrame([{"at": budget, "label": f"budget {budget:,.0f} {currency}"}])
        lines.append(style.limit_line(chart_of(line), "at", "label"))
    return lines


def plan_charts(table: pd.DataFrame) -> dict[str, Chart]:
    if table.empty:
        raise InputError("the plan found no cluster that fits, so there is nothing to draw")
    currency = table.attrs["currency"]
    choices = table[COLUMNS].assign(host=table["host_peak_bytes"] / GIB).sort_values("hours")
    work = f"{style.count_text(table.attrs['tokens'])} {table.attrs['counts']}"
    subtitle = f"{table.attrs['model']}, {work}"
    subtitle += ", at example prices. " if table.attrs["example_prices"] else ". "
    subtitle += "Each point is a cluster with its fastest settings, labelled with its GPUs."
    for row in choices[choices["chosen"]].itertuples():
        subtitle += f" The ring marks the choice: {row.world_size} GPUs of {row.machine}, "
        subtitle += f"{row.settings}."

    base = chart_of(choices).encode(
        x=alt.X("hours:Q", title="training time (hours, log scale)")
        .scale(type="log", nice=False, padding=30)
        .axis(format=",~r"),
        y=alt.Y("cost:Q", title=f"cost ({currency})")
        .scale(zero=False, nice=False, padding=30)
        .axis(format=",~r"),
    )
    machines = base.encode(
        color=style.series_colours("machine", list(table["machine"].unique()), "machine")
    )
    strength = alt.when(alt.datum.frontier).then(alt.value(1)).otherwise(alt.value(0.5))
    layers = [
        base.transform_filter("datum.frontier")
        .transform_calculate(line="'frontier'")
        .mark_line(color=style.PALE, strokeWidth=9, strokeCap="round", strokeJoin="round")
        .encode(strokeDash=alt.StrokeDash("line:N", title=None)),
        machines.mark_line(strokeWidth=1, opacity=0.5),
        base.transform_filter("datum.chosen").mark_point(size=480, color=style.INK, opacity=1),
        machines.mark_point(filled=True, size=110).encode(
            opacity=strength,
            shape=style.verdict_shapes(choices["verdict"]),
            tooltip=[
                alt.Tooltip("machine:N"),
                alt.Tooltip("world_size:Q", title="GPUs"),
                alt.Tooltip("settings:N"),
                alt.Tooltip("hours:Q", format=",.1f"),
                alt.Tooltip("cost:Q", format=",.0f"),
                alt.Tooltip("host:Q", title="host RAM (GiB)", format=",.0f"),
            ],
        ),
        base.mark_text(dy=-18, fontSize=10, color=style.INK).encode(
            text="world_size:Q", opacity=strength
        ),
        *_limits(table, currency),
    ]
    chart = alt.layer(*layers).properties(
        width=style.WIDTH,
        height=style.HEIGHT + 60,
        title=style.title("Cost against time", subtitle),
    )
    return {"frontier": chart}
