"""The chart of a plan."""

from __future__ import annotations

import altair as alt
import numpy as np
import pandas as pd

from shardsim.errors import InputError
from shardsim.pictures import style
from shardsim.pictures.style import GIB, Chart, chart_of

COLUMNS = ["machine", "world_size", "settings", "hours", "cost", "frontier", "chosen", "verdict"]
MOST_SLOWDOWN, MOST_PREMIUM = 20, 2
HEIGHT = style.HEIGHT + 60
# Where a label may go, in pixels from its point, in order of preference.
LABEL_PLACES = ((0, -18), (0, 18), (24, 0), (-24, 0))
# A deadline or a budget farther than this factor from every point would squash them.
FARTHEST_LIMIT = 2


def contenders(choices: pd.DataFrame) -> pd.DataFrame:
    """Without the clusters so slow or so dear that drawing them would squash the frontier."""
    frontier, machines = choices[choices["frontier"]], choices.groupby("machine")
    longest = max(MOST_SLOWDOWN * frontier["hours"].max(), machines["hours"].min().max())
    dearest = max(frontier["cost"].max(), MOST_PREMIUM * machines["cost"].min().max())
    kept: pd.DataFrame = choices[(choices["hours"] <= longest) & (choices["cost"] <= dearest)]
    return kept


def label_places(x: pd.Series[float], y: pd.Series[float]) -> pd.Series[int]:
    """For points in pixels, the first of LABEL_PLACES that is clear of all others; else -1."""
    taken = list(zip(x, y, strict=True))
    places = []
    for own_x, own_y in list(taken):
        spots = [(own_x + dx, own_y + dy) for dx, dy in LABEL_PLACES]
        clear = [all(abs(a - u) > 22 or abs(b - v) > 12 for u, v in taken) for a, b in spots]
        places.append(clear.index(True) if any(clear) else -1)
        if any(clear):
            taken.append(spots[places[-1]])
    return pd.Series(places, index=x.index)


def _near(limit: float, values: pd.Series[float]) -> float:
    """The limit, or 0 where it is too far off to draw."""
    return limit if values.min() / FARTHEST_LIMIT <= limit <= values.max() * FARTHEST_LIMIT else 0


def _limits(deadline: float, budget: float, currency: str, unit: str) -> list[alt.LayerChart]:
    lines = []
    if deadline:
        line = pd.DataFrame([{"at": deadline, "label": f"deadline {deadline:,.4g} {unit}"}])
        lines.append(style.limit_line(chart_of(line), "at", "label", axis="x"))
    if budget:
        line = pd.DataFrame([{"at": budget, "label": f"budget {budget:,.0f} {currency}"}])
        lines.append(style.limit_line(chart_of(line), "at", "label"))
    return lines


def plan_charts(table: pd.DataFrame) -> dict[str, Chart]:
    if table.empty:
        raise InputError("the plan found no cluster that fits, so there is nothing to draw")
    currency = table.attrs["currency"]
    choices = (
        table[[*COLUMNS, "hours_low", "hours_high"]]
        .assign(host=table["host_peak_bytes"] / GIB, row_id=np.arange(len(table)))
        .sort_values("hours")
    )
    choices = contenders(choices)
    unit, hours = ("days", 24) if choices["hours"].median() > 72 else ("hours", 1)
    choices = choices.assign(
        time=choices["hours"] / hours,
        soonest=choices["hours_low"] / hours,
        latest=choices["hours_high"] / hours,
    )
    work = f"{style.count_text(table.attrs['tokens'])} {table.attrs['counts']}"
    subtitle = ", ".join(filter(None, (table.attrs["model"], work, table.attrs.get("job"))))
    subtitle += ", at example prices. " if table.attrs["example_prices"] else ". "
    subtitle += "Each point is a cluster with its fastest settings, labelled with its GPUs."
    for row in choices[choices["chosen"]].itertuples():
        subtitle += f" The ring marks the choice, and the band its likely time: {row.world_size} GPUs of {row.machine}, "
        subtitle += f"{row.settings}."

    if len(choices) < len(table):
        subtitle += f" {len(table) - len(choices)} that are far slower or dearer are left out."

    deadline = _near(table.attrs.get("deadline_hours", 0) / hours, choices["time"])
    budget = _near(table.attrs.get("budget", 0), choices["cost"])
    chosen = choices[choices["chosen"]]
    times = [*choices["time"], *chosen["soonest"], *chosen["latest"], *filter(None, [deadline])]
    low, high = min(times) / 1.2, max(times) * 1.2
    costs = [*choices["cost"], *filter(None, [budget])]
    margin = 0.12 * (max(costs) - min(costs)) + 0.01 * max(costs) or 1
    bottom, top = max(0, min(costs) - margin), max(costs) + margin
    in_turn = choices.sort_values(["chosen", "frontier"], ascending=False)
    choices["place"] = label_places(
        (in_turn["time"] / low).map(np.log) / np.log(high / low) * style.WIDTH,
        (top - in_turn["cost"]) / (top - bottom) * HEIGHT,
    )
    x_title = f"training time ({unit}), log scale"
    base = chart_of(choices).encode(
        x=alt.X("time:Q", title=x_title)
        .scale(type="log", nice=False, domain=[low, high])
        .axis(format=",~r", values=style.log_ticks(low, high)),
        y=alt.Y("cost:Q", title=f"cost ({currency})")
        .scale(domain=[bottom, top], nice=False, zero=False)
        .axis(format=",~r", tickCount=8),
    )
    machines = base.encode(
        color=style.series_colours("machine", list(table["machine"].unique()), "machine")
    )
    strength = alt.when(alt.datum.frontier).then(alt.value(1)).otherwise(alt.value(0.5))
    layers = [
        base.transform_filter("datum.chosen")
        .mark_rule(strokeWidth=16, color=style.YELLOW, opacity=0.4)
        .encode(x=alt.X("soonest:Q", title=x_title), x2="latest:Q"),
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
        *(
            base.transform_filter(f"datum.place == {place}")
            .mark_text(dx=dx, dy=dy, fontSize=10, color=style.INK)
            .encode(text="world_size:Q", opacity=strength)
            for place, (dx, dy) in enumerate(LABEL_PLACES)
        ),
        *_limits(deadline, budget, currency, unit),
    ]
    chart = alt.layer(*layers).properties(
        width=style.WIDTH,
        height=HEIGHT,
        title=style.title("Cost against time", subtitle),
    )
    return {"frontier": chart}
