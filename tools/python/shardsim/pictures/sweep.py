"""The charts of a sweep.

One varied key runs along the x axis, one picks the colour, and any others make panels.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shardsim.pictures import parts, style
from shardsim.pictures.style import GIB, Chart, chart_of
from shardsim.results import required_bytes

SIZE_KEYS = ("cluster.world_size", "cluster.nodes", "cluster.gpus_per_node")
AXIS_TITLES = {
    "cluster.world_size": "world size (GPUs)",
    "workload.seq_len": "sequence length (tokens)",
    "workload.micro_batch": "micro-batch (samples)",
}
MOST_PANELS, MOST_SERIES, MOST_MAP_ROWS, MOST_MAP_COLUMNS = 9, 24, 48, 64
MOST_OWNERS, MOST_BARS = 3, 16
OUTCOMES = {
    "fits": style.BLUE,
    "marginal": style.SKY,
    "fails on the GPU": style.ORANGE,
    "fails on the host": style.PURPLE,
    "fails on NVMe": style.YELLOW,
    "invalid": style.PALE,
}
SHOWN = alt.Tooltip("shown:Q", title="nvidia-smi, with cache (GiB)", format=",.4~r")
FAILURES = {"gpu": "fails on the GPU", "host": "fails on the host", "nvme": "fails on NVMe"}


def words(value: object) -> str:
    """A setting as a label: `{"optimizer":"cpu"}` reads "optimizer: cpu", and `{}` "none"."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            value = json.loads(value)
        except ValueError:
            return str(value)
    if isinstance(value, dict):
        return ", ".join(f"{key}: {words(item)}" for key, item in value.items()) or "none"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _labels(table: pd.DataFrame, keys: list[str]) -> pd.Series[str]:
    """Each row's values of `keys`; with several, each after the last part of its key."""
    columns = [table[key].map(words) for key in keys]
    if len(keys) > 1:
        columns = [f"{key.split('.')[-1]} " + col for key, col in zip(keys, columns, strict=True)]
    if not columns:
        return pd.Series("", index=table.index)
    return pd.Series(["; ".join(row) for row in zip(*columns, strict=True)], index=table.index)


def _is_numeric(column: pd.Series[Any]) -> bool:
    return column.dtype.kind in "if"


@dataclass(frozen=True)
class Layout:
    x: str
    series: list[str]
    others: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Layout:
        varied: list[str] = table.attrs.get("varied", [])
        counts = {key: table[key].nunique() for key in varied}
        keys = [key for key, count in counts.items() if count > 1] or list(counts)
        if not keys:
            return cls("world_size", [], [])
        merit = {key: (key in SIZE_KEYS, _is_numeric(table[key]), counts[key]) for key in keys}
        x = max(keys, key=merit.__getitem__)
        rest = sorted((key for key in keys if key != x), key=lambda key: "offload" not in key)
        series = [key for key in rest if "offload" in key] or rest[:1]
        if len(table[series].drop_duplicates()) > MOST_SERIES:
            series = []
        return cls(x, series, [key for key in rest if key not in series])


def _points(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """The table in the units of the charts. An invalid point has no figures."""

    def column(name: str) -> pd.Series[Any]:
        return table[name] if name in table else pd.Series(np.nan, index=table.index)

    def number(name: str) -> pd.Series[float]:
        return pd.to_numeric(column(name), errors="coerce")

    invalid = column("error").fillna("") != ""
    verdict = column("verdict").astype(object).mask(invalid, "invalid")
    points = pd.DataFrame(
        {
            "row_id": np.arange(len(table)),
            "x": table[layout.x] if _is_numeric(table[layout.x]) else table[layout.x].map(words),
            "series": _labels(table, layout.series),
            "panel": _labels(table, layout.others),
            "row": _labels(table, layout.series + layout.others),
            "point": _labels(table, [layout.x, *layout.series, *layout.others]),
            "verdict": verdict,
            "outcome": verdict.mask(verdict == "fails", column("oom_device").map(FAILURES)),
            "detail": column("oom_phase").astype(object).mask(invalid, column("error")).fillna(""),
            "gpus": number("world_size"),
            "peak": required_bytes(table) / GIB if "needed_bytes" in table else np.nan,
            "shown": number("peak_device_bytes").where(verdict != "fails") / GIB,
            "capacity": number("capacity_bytes") / GIB,
            "host": number("host_peak_bytes") / GIB,
            "ram": number("host_capacity_bytes") / GIB,
            "step": number("step_time_s"),
            "step_low": number("step_time_low_s"),
            "step_high": number("step_time_high_s"),
            "rate": number("tokens_per_s_per_gpu"),
        }
    )
    points["throughput"] = points["rate"] * points["gpus"]
    for limit, name in (("capacity", "capacity"), ("ram", "RAM")):
        points[f"{limit}_label"] = [
            f"{name} {size:,.4g} GiB" if size >= 100 else f"{name} {size:.1f} GiB"
            for size in points[limit]
        ]
    return points


def _best(points: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """For each value of `keys`, the fastest point that fits, or else the one nearest to it."""
    fitting = points["verdict"].isin(["fits", "marginal"])
    merit = points["rate"].where(fitting, -points["peak"]).fillna(-np.inf)
    return points.loc[sorted(merit.groupby([points[key] for key in keys]).idxmax())]


def with_efficiency(points: pd.DataFrame) -> pd.DataFrame:
    """Adds the speed per GPU of each point that fits, as a percentage of its panel's best."""
    rate = points["rate"].where(points["verdict"].isin(["fits", "marginal"]))
    return points.assign(efficiency=100 * rate / rate.groupby(points["panel"]).transform("max"))


def with_owners(points: pd.DataFrame, limit: str) -> pd.DataFrame:
    """Where the series of a panel differ in `limit`, names them in its labels.

    `own_limit` marks the limits that one series has alone.
    """
    label = f"{limit}_label"
    points = points.assign(own_limit=False)
    for _, panel in points.groupby("panel"):
        for _, rows in panel.groupby(limit):
            owners = list(rows["series"].unique())
            if len(owners) == panel["series"].nunique():
                continue
            names = ", ".join(owners) if len(owners) <= MOST_OWNERS else f"{len(owners)} series"
            points.loc[rows.index, label] = f"{names}: " + rows[label]
            points.loc[rows.index, "own_limit"] = len(owners) == 1
    return points


class Curves:
    """Charts of one figure against the x key."""

    def __init__(self, points: pd.DataFrame, layout: Layout, topic: str) -> None:
        points = points[points["verdict"] != "invalid"]
        self.against = AXIS_TITLES.get(layout.x, layout.x)
        self.by_size = layout.x in SIZE_KEYS
        if self.by_size:
            points, self.against = points.assign(x=points["gpus"]), AXIS_TITLES[SIZE_KEYS[0]]
        self.topic, self.note = topic, ""
        if points["panel"].nunique() > MOST_PANELS:
            points = _best(points, ["x", "series"]).assign(panel="")
            self.note = f" Each point is the fastest that fits over {', '.join(layout.others)}."
        self.points, self.layout = with_efficiency(points), layout

    def _x(self) -> alt.X:
        values = self.points["x"].unique().tolist()
        if not _is_numeric(self.points["x"]):
            x = alt.X("x:N", title=self.against).scale(domain=values, padding=0.5)
            return x.axis(labelAngle=-30 if len(values) > 4 else 0)
        logarithmic = min(values) > 0 and max(values) >= 4 * min(values)
        gaps = np.diff(sorted(values))
        scale = alt.Scale(zero=False, nice=False, padding=20)
        if logarithmic and gaps.max() > gaps.min():
            scale = alt.Scale(type="log", base=2, nice=False, padding=20)
        ticks: dict[str, Any] = {"values": values} if len(values) <= 16 else {}
        return alt.X("x:Q", title=self.against, scale=scale).axis(format=",~g", **ticks)

    def _y(self, field: str, axis: str, limit: str, drawn: str = "") -> alt.Y:
        """From zero, or logarithmic where the small values would be lost."""
        values = (
            self.points[["step_low", "step_high"] if field == "step" else [field]]
            .melt()["value"]
            .dropna()
        )
        bound = self.points[limit].max() if limit else np.nan
        low, high = values.min(), np.nanmax([values.max(), bound])
        spread = {
            "throughput": high / 30 > low,
            "step": high / 10 > low,
            "peak": high / 3 > bound,
        }.get(field, False)
        if not (spread and low > 0):
            y = alt.Y(f"{drawn or field}:Q", title=axis).scale(
                domain=[0, 1.08 * high or 1], nice=False
            )
            return y.axis(format="~s" if high >= 1e5 else ",~r", tickCount=8)
        low, high = low / 1.3, high * 1.3
        y = alt.Y(f"{drawn or field}:Q", title=f"{axis}, log scale")
        return y.scale(type="log", domain=[low, high], nice=False).axis(
            format="~s" if high >= 1e4 else ",~r", values=style.log_ticks(low, high)
        )

    def draw(self, field: str, axis: str, heading: str, subtitle: str, limit: str = "") -> Chart:
        series = list(self.points["series"].unique())
        # Later series are smaller, so that one that lies on another does not hide it.
        areas = np.linspace(18, 5.5, len(series)) ** 2 if len(series) > 1 else [110]
        points = self.points.assign(
            area=self.points["series"].map(dict(zip(series, areas, strict=True)))
        )
        base = chart_of(with_owners(points, limit) if limit else points)
        colour = style.series_colours("series", series, ", ".join(self.layout.series))
        marks = base.encode(x=self._x(), y=self._y(field, axis, limit), color=colour)
        layers = [
            marks.mark_line(strokeDash=[2, 3], strokeWidth=1.2),
            marks.transform_filter("datum.verdict != 'fails'")
            .transform_calculate(width="max(1.1, (sqrt(datum.area) - 3) / 2.4)")
            .mark_line()
            .encode(strokeWidth=alt.StrokeWidth("width:Q", scale=None)),
            marks.mark_point(filled=True, opacity=1).encode(
                size=alt.Size("area:Q", scale=None),
                shape=style.verdict_shapes(points["verdict"]),
                tooltip=[
                    alt.Tooltip("point:N"),
                    alt.Tooltip(f"{field}:Q", title=axis, format=",.4~r"),
                    alt.Tooltip("outcome:N", title="verdict"),
                    *([SHOWN] if field == "peak" else []),
                ],
            ),
        ]
        if field == "step":
            band = base.mark_area(opacity=0.12, aria=False)
            layers.insert(
                0,
                band.encode(
                    x=self._x(),
                    y=self._y(field, axis, limit, "step_low"),
                    y2="step_high:Q",
                    color=colour,
                ),
            )
        if limit:
            shared, own = (base.transform_filter(f"{sign}datum.own_limit") for sign in ("!", ""))
            layers.append(style.limit_line(shared, limit, f"{limit}_label"))
            layers.append(style.limit_line(own, limit, f"{limit}_label", colour=colour))
        chart = alt.layer(*layers)
        title = style.title(heading, f"{self.topic} {subtitle}{self.note}".strip())
        panels = list(points["panel"].unique())
        if len(panels) == 1:
            return chart.properties(width=style.WIDTH - 80, height=style.HEIGHT, title=title)
        columns = 2 if len(panels) in (2, 4) else 3
        heading = self.layout.others[0] if len(self.layout.others) == 1 else ""
        return (
            chart.properties(width=style.WIDTH // columns - 20, height=220)
            .facet(alt.Facet("panel:N", title=heading, sort=panels), columns=columns)
            .properties(title=title)
        )


def fits_map(points: pd.DataFrame, layout: Layout, topic: str) -> Chart:
    subtitle = f"{topic} A cell that fits gives the GPU memory that it needs; one that fails, the phase.".strip()
    keys = layout.series + layout.others
    if points["row"].nunique() > MOST_MAP_ROWS:
        points = _best(points, ["x", "series"]).assign(row=lambda best: best["series"])
        keys = layout.series
        subtitle += f" Each is the fastest that fits over {', '.join(layout.others)}."
    columns = points["x"].unique().tolist()
    if len(columns) > MOST_MAP_COLUMNS:
        columns = columns[:: -(-len(columns) // MOST_MAP_COLUMNS)]
        points = points[points["x"].isin(columns)]
        subtitle += f" Only {len(columns)} evenly spaced columns are drawn."
    roomy = len(columns) <= 9
    text = pd.Series([f"{peak:,.1f} GiB" if roomy else "" for peak in points["peak"]], points.index)
    text = text.mask(points["verdict"] == "fails", "× " + points["detail"] if roomy else "×")
    cells = points.assign(text=text.mask(points["verdict"] == "invalid", "–"))
    base = chart_of(
        cells[["row_id", "x", "row", "point", "outcome", "detail", "peak", "text"]]
    ).encode(
        x=alt.X("x:O", title=AXIS_TITLES.get(layout.x, layout.x))
        .scale(domain=columns)
        .axis(labelAngle=0 if roomy else -45, labelOverlap=True, ticks=False, domain=False),
        y=alt.Y("row:N", title=keys[0] if len(keys) == 1 else None)
        .scale(domain=list(points["row"].unique()))
        .axis(ticks=False, domain=False, labelPadding=6),
        tooltip=[
            alt.Tooltip("point:N"),
            alt.Tooltip("outcome:N", title="verdict"),
            alt.Tooltip("peak:Q", title="GPU memory needed (GiB)", format=",.2f"),
            alt.Tooltip("detail:N"),
        ],
    )
    on_dark = alt.when(alt.datum.outcome == "fits")
    return alt.layer(
        base.mark_rect(stroke="white", strokeWidth=2).encode(
            fill=style.colours("outcome", OUTCOMES, cells["outcome"]).to_dict()
        ),
        base.mark_text().encode(
            text="text:N", color=on_dark.then(alt.value("white")).otherwise(alt.value(style.INK))
        ),
    ).properties(
        width=min(style.WIDTH, 110 * len(columns)),
        height=alt.Step(40 if points["row"].nunique() <= 8 else 24),
        title=style.title("What fits", subtitle),
    )


def part_charts(table: pd.DataFrame, curves: Curves) -> dict[str, Chart]:
    points, note = _best(curves.points, ["x", "series"]), ""
    if curves.layout.others:
        note += f" Each bar is the fastest that fits over {', '.join(curves.layout.others)}."
    columns, series = points["x"].unique(), points["series"].unique()
    if len(columns) > MOST_BARS or len(series) > MOST_PANELS:
        kept = columns[:: -(-len(columns) // MOST_BARS)]
        points = points[points["x"].isin(kept) & points["series"].isin(series[:MOST_PANELS])]
        note += " Only some of the points are drawn."
    if (points["verdict"] == "fails").any():
        note += " Pale bars do not fit."
    if len(curves.layout.series) == 1:
        points = points.assign(
            series=curves.layout.series[0].split(".")[-1] + " = " + points["series"]
        )
    top = min(max(points["peak"].max(), points["capacity"].max()), 1.5 * points["capacity"].max())
    memory = parts.stacked(
        points, parts.memory_parts(table), parts.MEMORY_COLOURS, (curves.against, "GiB"), top
    )
    time = parts.stacked(
        points, parts.time_parts(table), parts.TIME_COLOURS, (curves.against, "seconds")
    )
    cut = " The tallest are cut off." if points["peak"].max() > top else ""
    return {
        "memory-parts": memory.properties(
            title=style.title("What a GPU's memory is made of", curves.topic + note + cut)
        ),
        "time-parts": time.properties(
            title=style.title(
                "What a step is made of", f"{curves.topic}{note} Each panel has its own scale."
            )
        ),
    }


def sweep_charts(table: pd.DataFrame) -> dict[str, Chart]:
    layout = Layout.of(table)
    points = _points(table, layout)
    topic = " on ".join(filter(None, (table.attrs.get("model"), table.attrs.get("gpu"))))
    topic = ": ".join(filter(None, (topic, table.attrs.get("job"))))
    topic += "." if topic else ""
    charts = {"fits": fits_map(points, layout, topic)}
    if (points["verdict"] == "invalid").all():
        return charts

    curves = Curves(points, layout, topic)
    fails = (points["verdict"] == "fails").any()
    given = "A point that fails is drawn as it would run with enough memory." if fails else ""
    cache = "nvidia-smi shows more: it counts the allocator's cache, which gives way."
    likely = f"Eight in ten similar runs fell within the bands. {given}"
    rate = f"throughput of the job ({table.attrs.get('counts', 'tokens')}/s)"
    figures = {
        "memory": ("peak", "GPU memory needed (GiB)", "GPU memory needed", cache, "capacity"),
        "step-time": ("step", "step time (s)", "Step time", likely),
        "throughput": ("throughput", rate, "Throughput", given),
        "host": ("host", "peak host RAM of a node (GiB)", "Host RAM", given, "ram"),
    }
    if curves.by_size and curves.points["efficiency"].notna().any():
        against = "Speed per GPU, against the point that gets most from a GPU, of those that fit."
        figures["scaling"] = ("efficiency", "scaling efficiency (%)", "Scaling efficiency", against)
    drawn = {name: curves.draw(*figure) for name, figure in figures.items()}
    if parts.has_parts(table):
        drawn |= part_charts(table, curves)
    return {"memory": drawn.pop("memory")} | charts | drawn
