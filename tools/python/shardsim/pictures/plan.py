"""The chart of a plan."""

from __future__ import annotations

import altair as alt
import pandas as pd

from shardsim.errors import InputError
from shardsim.pictures import style
from shardsim.pictures.style import GIB, Chart, chart_of

COLUMNS = ["machine", "world_size", "settings", "hours", "cost", "frontier", "chosen", "verdict"]
MOST_SLOWDOWN, MOST_PREMIUM = 20, 2


def contenders(choices: pd.DataFrame) -> pd.DataFrame:
    """Without the clusters so slow or so dear that drawing them would squash the frontier."""
    frontier, machines = choices[choices["frontier"]], choices.groupby("machine")
    longest = max(MOST_SLOWDOWN * frontier["hours"].max(), machines["hours"].min().max())
    dearest = max(frontier["cost"].max(), MOST_PREMIUM * machines["cost"].min().max())
    kept: pd.DataFrame = choices[(choices["hours"] <= longest) & (choices["cost"] <= dearest)]
    return kept


def _limits(table: pd.DataFrame, currency: str, unit: str, hours: float) -> list[alt.LayerChart]:
    lines = []
    if deadline := table.attrs.get("deadline_hours"):
        at = deadline / hours
        line = pd.DataFrame([{"at": at, "label": f"deadline {at:,.4g} {unit}"}])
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
    choices = contenders(choices)
    unit, hours = ("days", 24) if choices["hours"].median() > 72 else ("hours", 1)
    choices = choices.assign(time=choices["hours"] / hours)
    work = f"{style.count_text(table.attrs['tokens'])} {table.attrs['counts']}"
    subtitle = f"{table.attrs['model']}, {work}"
    subtitle += ", at example prices. " if table.attrs["example_prices"] else ". "
    subtitle += "Each point is a cluster with its fastest settings, labelled with its GPUs."
    for row in choices[choices["chosen"]].itertuples():
        subtitle += f" The ring marks the choice: {row.world_size} GPUs of {row.machine}, "
        subtitle += f"{row.settings}."

    if len(choices) < len(table):
        subtitle += f" {len(table) - len(choices)} that are far slower or dearer are left out."

    times = [*choices["time"], *filter(None, [table.attrs.get("deadline_hours", 0) / hours])]
    low, high = min(times) / 1.3, max(times) * 1.3
    dearest = max(choices["cost"].max(), table.attrs.get("budget", 0))
    base = chart_of(choices).encode(
        x=alt.X("time:Q", title=f"training time ({unit}), log scale")
        .scale(type="log", nice=False, domain=[low, high])
        .axis(format=",~r", values=style.log_ticks(low, high)),
        y=alt.Y("cost:Q", title=f"cost ({currency})")
        .scale(domain=[0, 1.12 * dearest or 1], nice=False)
        .axis(format=",~r", tickCount=8),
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
        *_limits(table, currency, unit, hours),
    ]
    chart = alt.layer(*layers).properties(
        width=style.WIDTH,
        height=style.HEIGHT + 60,
        title=style.title("Cost against time", subtitle),
    )
    return {"frontier": chart}
