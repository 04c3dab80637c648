"""Rewrites the tables and the pictures of docs/accuracy.md from `shardsim validate --json`."""

from __future__ import annotations

import json
import math
import re
import sys
from itertools import pairwise
from pathlib import Path
from statistics import mean
from typing import Any

import altair as alt

Json = dict[str, Any]
DOCS = Path(__file__).resolve().parents[2] / "docs"
FIGURES = {
    "step_time_s": "Step time",
    "peak_allocated_gib": "Allocated",
    "peak_reserved_gib": "Reserved",
    "peak_device_gib": "Device",
}
VERDICTS = {"fits": "Fits", "fails": "Fails"}
PROBABILITY_BANDS = [0, 0.1, 0.5, 0.7, 0.9, 1.01]
# Okabe and Ito's palette.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]


def percent(share: float, digits: int, up: bool = True) -> str:
    """Rounded against us, so that the tests can take each figure as a limit."""
    scaled = round(share * 10 ** (digits + 2), 6)
    return f"{(math.ceil(scaled) if up else math.floor(scaled)) / 10**digits:.{digits}f}"


def cell(score: Json | None, digits: int) -> str:
    if score is None:
        return ""
    if "right" in score:
        return f"{percent(score['right'], digits, up=False)} ({score['count']})"
    return (
        f"{percent(score['median'], digits)} / {percent(score['p90'], digits)} ({score['count']})"
    )


def table(heading: str, groups: Json, digits: int) -> str:
    columns = FIGURES | VERDICTS
    rows = [[heading, *columns.values()], ["---"] * (len(columns) + 1)]
    for name, scores in groups.items():
        rows.append([name, *(cell(scores.get(metric), digits) for metric in columns)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def panel(points: list[Json], title: str, domain: tuple[float, float]) -> Any:
    scale = alt.Scale(type="log", domain=list(domain), nice=False)
    axis = alt.Axis(values=[10.0**power for power in range(-2, 4)], format="~g")
    place: Json = {
        "x": alt.X("measured:Q", scale=scale, axis=axis),
        "y": alt.Y("predicted:Q", scale=scale, axis=axis),
    }
    ends = [{"measured": end, "predicted": end} for end in domain]
    line = alt.Chart({"values": ends}).mark_line(color="grey", strokeWidth=1).encode(**place)
    dots = alt.Chart({"values": points}).mark_circle(size=22, opacity=0.7, clip=True)
    colour = alt.Color("framework:N", scale=alt.Scale(range=COLOURS), title=None)
    return alt.layer(line, dots.encode(color=colour, **place), title=title, width=360, height=360)


def picture(checks: list[Json]) -> Any:
    times = [check for check in checks if check["metric"] == "step_time_s"]
    peaks = [check for check in checks if check["metric"].startswith("peak_")]
    return alt.hconcat(
        panel(times, "Step time (s)", (0.01, 4000)),
        panel(peaks, "Peak allocated, reserved and device memory (GiB)", (0.5, 200)),
    )


def outcomes(checks: list[Json]) -> Any:
    """The share of runs that worked against their mean `fit_probability`, in bands."""
    verdicts = [check for check in checks if check["metric"] in VERDICTS]
    bands = []
    for low, high in pairwise(PROBABILITY_BANDS):
        runs = [check for check in verdicts if low <= check["fit_probability"] < high]
        predicted = mean(check["fit_probability"] for check in runs)
        worked = mean(check["metric"] == "fits" for check in runs)
        bands.append({"predicted": predicted, "worked": worked, "runs": f"{len(runs)} runs"})
    place: Json = {
        "x": alt.X("predicted:Q", title="fit_probability"),
        "y": alt.Y("worked:Q", title="Share of published runs that worked"),
    }
    ends = [{"predicted": end, "worked": end} for end in (0, 1)]
    line = alt.Chart({"values": ends}).mark_line(color="grey", strokeWidth=1).encode(**place)
    points = alt.Chart({"values": bands}).encode(**place)
    dots = points.mark_line(point=True, color=COLOURS[0])
    labels = points.mark_text(dy=-10).encode(text="runs:N")
    return alt.layer(line, dots, labels, width=420, height=300)


def main() -> None:
    scores = json.load(sys.stdin)
    page = DOCS / "accuracy.md"
    text = page.read_text(encoding="utf-8")
    for heading, groups, digits in [
        ("Runs", {"all": scores["all"]} | scores["frameworks"], 1),
        ("Source", scores["families"], 0),
    ]:
        old = rf"^\| {heading} \|.*\n(\|.*\n)*"
        text = re.sub(old, table(heading, groups, digits) + "\n", text, flags=re.MULTILINE)
    page.write_text(text, encoding="utf-8")
    picture(scores["checks"]).save(DOCS / "images/accuracy.png", scale_factor=1.3)
    outcomes(scores["checks"]).save(DOCS / "images/fit-probability.png", scale_factor=1.3)


if __name__ == "__main__":
    main()
