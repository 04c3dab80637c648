"""The charts of one run."""

from __future__ import annotations

from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from shardsim.pictures import style
from shardsim.pictures.style import Chart, chart_of
from shardsim.results import MODELS, PEAKS, Run, required_bytes

OUTSIDE, UNUSED = "context and NCCL", "cache and fragmentation"
CATEGORIES = {
    "parameters": ("parameters", style.BLUE),
    "optimizer": ("optimizer state", style.GREEN),
    "gradients": ("gradients", style.SKY),
    "buffers": ("buffers", style.YELLOW),
    "gathered": ("gathered weights", style.PURPLE),
    "activations": ("activations", style.ORANGE),
}
MEMORY_COLOURS = {OUTSIDE: style.GREY, **dict(CATEGORIES.values()), UNUSED: style.PALE}
MODEL_COLOURS = {
    OUTSIDE: style.GREY,
    "policy": style.BLUE,
    "reference": style.ORANGE,
    "teacher": style.GREEN,
    "inference engine": style.PURPLE,
    UNUSED: style.PALE,
}
PHASE_SHADES = {
    "init": "#FFFFFF",
    "forward": "#E4E4E4",
    "backward": "#C2C2C2",
    "optimizer": "#8C8C8C",
    "eval": "#CFE6F5",
    "checkpoint": "#F7E3B5",
    "generate": "#D5EBDD",
    "score": "#CFE6F5",
}

# Each kind of work: its colour, then the kinds in the timeline and the parts of the critical path.
WORK = {
    "matmul, attention": (style.BLUE, "matmul convolution attention attention_backward compute"),
    "other kernels": (style.SKY, "pointwise strided reduction optimizer"),
    "all-gather": (style.ORANGE, "all_gather broadcast"),
    "reduce-scatter": (style.VERMILION, "reduce_scatter"),
    "all-reduce": (style.PURPLE, "all_reduce"),
    "exchange": (style.YELLOW, "all_to_all shift send receive ring_exchange send_receive"),
    "host copies": (
        style.GREEN,
        "upload download upload_pageable download_pageable host_to_device device_to_host",
    ),
    "CPU, NVMe": (style.INK, "host_stream host_fused_adam nvme_read nvme_write cpu_optimizer"),
}
WORK_OF = {kind: work for work, (_, kinds) in WORK.items() for kind in kinds.split()}
WORK_COLOURS = {work: colour for work, (colour, _) in WORK.items()}

PART_WORDS = {
    "ring_exchange": "ring exchange",
    "send_receive": "send and receive",
    "host_to_device": "copies to the GPU",
    "device_to_host": "copies to the host",
    "nvme_read": "NVMe reads",
    "nvme_write": "NVMe writes",
    "cpu_optimizer": "CPU optimizer and casts",
    "launch": "launch overhead",
    "other_ranks": "waiting for other ranks",
}

MEMORY_BINS, TIMELINE_BINS, RANK_BINS = 480, 1440, 240
MOST_RANKS_DRAWN = 16


def run_charts(run: Run) -> dict[str, Chart]:
    has_several = "policy_bytes" in run.memory(run.summary["peak_rank"])
    return {
        "memory": memory_over_time(run),
        **({"models": memory_over_time(run, by_model=True)} if has_several else {}),
        "ranks": peaks_by_rank(run),
        "timeline": step_timeline(run),
        "time": time_breakdown(run),
    }


def thinned(memory: pd.DataFrame) -> pd.DataFrame:
    """The fullest and the last sample of each stretch of time, so that no peak is lost."""
    stretch = (memory["time_s"] * MEMORY_BINS // max(memory["time_s"].max(), 1e-9)).to_numpy()
    groups = memory.groupby(stretch)
    kept = {*groups["allocated_bytes"].idxmax(), *groups["reserved_bytes"].idxmax()}
    return memory.loc[sorted(kept | set(groups.tail(1).index))]


def outgrows_gpu(summary: dict[str, Any]) -> bool:
    """Reserved memory then means little: an allocator that is given enough never flushes."""
    return bool(summary["needed_bytes"] > summary["capacity_bytes"])


def _topic(run: Run) -> str:
    return f"{run.model} on {run.cluster}{': ' if run.job else ''}{run.job}."


def _memory_verdict(summary: dict[str, Any]) -> str:
    peak = f"needs {style.bytes_text(required_bytes(summary))}"
    if oom := summary["oom"]:
        place = {"gpu": "GPU memory", "host": "host RAM", "nvme": "NVMe space"}[oom["device"]]
        return f"Out of {place} in {oom['phase']}; drawn as if there were enough. The GPU {peak}."
    shown = style.bytes_text(summary["peak_device_bytes"])
    return f"The job {'fits' if summary['verdict'] == 'fits' else 'barely fits'}, and {peak}. nvidia-smi would show {shown}, as it counts cache too."


def _phase_strip(phases: pd.DataFrame, end: float) -> alt.LayerChart:
    phases = phases.assign(middle=(phases["start"] + phases["end"]) / 2)
    pixels = (phases["end"] - phases["start"]) / end * style.WIDTH
    room = pixels / (6 * phases["name"].str.len() + 4)
    words = phases["name"].where(room >= 1, phases["name"].str[0].str.upper().where(pixels > 9, ""))
    phases = phases.assign(words=words)[pixels > 0.2]
    shades = alt.Scale(domain=list(PHASE_SHADES), range=list(PHASE_SHADES.values()))
    base = chart_of(phases)
    return alt.layer(
        base.mark_rect(y=-20, y2=-4, stroke=style.GREY, strokeWidth=0.3).encode(
            x="start:Q",
            x2="end:Q",
            fill=alt.Fill("name:N", scale=shades, legend=None),
            tooltip=[alt.Tooltip("name:N", title="phase")],
        ),
        base.mark_text(y=-11, fontSize=10, color=style.INK).encode(x="middle:Q", text="words:N"),
    )  # type: ignore[return-value]


def _memory_layers(memory: pd.DataFrame, outside: int, by_model: bool) -> pd.DataFrame:
    """A column of bytes for each band that is ever more than nothing, the lowest first."""
    memory = memory.assign(buffers_bytes=memory["buffers_bytes"] + memory["workspace_bytes"])
    bands = {name: words for name, (words, _) in CATEGORIES.items()}
    if by_model:
        bands = {name: name.replace("_", " ") for name in MODELS}
    layers = pd.DataFrame(
        {
            OUTSIDE: outside,
            **{words: memory[f"{name}_bytes"] for name, words in bands.items()},
            UNUSED: memory["reserved_bytes"] - memory["allocated_bytes"],
        }
    )
    return layers.loc[:, layers.max() > 0]


def _bands(layers: pd.DataFrame, time: pd.Series[float], colours: dict[str, str]) -> alt.Chart:
    tops = layers.cumsum(axis="columns")
    bands = pd.concat(
        pd.DataFrame(
            {"time": time, "category": name, "low": tops[name] - layers[name], "high": tops[name]}
        )
        for name in layers
    )
    palette = dict(reversed(colours.items()))
    chart: alt.Chart = (
        chart_of(bands.round({"low": 4, "high": 4}))
        .mark_area(interpolate="step-after")
        .encode(y2="low:Q", color=style.colours("category", palette, layers, symbolType="square"))
    )
    return chart


def _readings(layers: pd.DataFrame, time: pd.Series[float], unit: str) -> Any:
    """A line under the pointer that gives every band's height."""
    pointer = alt.selection_point(
        "pointer", nearest=True, on="pointerover", clear="pointerout", fields=["time"], empty=False
    )
    return (
        chart_of(layers.round(4).assign(time=time))
        .mark_rule(color=style.INK)
        .encode(
            x="time:Q",
            opacity=alt.when(pointer).then(alt.value(0.7)).otherwise(alt.value(0)),
            tooltip=[
                alt.Tooltip(f"{name}:Q", title=f"{name} ({unit})", format=",.2f")
                for name in reversed(layers.columns)
            ],
        )
        .add_params(pointer)
    )


def _peak_marker(time: float, height: float, size: int, late: bool) -> Any:
    """A peak can be too brief to see as a band."""
    peak = {"time": time, "high": height, "label": f"{style.bytes_text(size)} allocated"}
    base = chart_of(pd.DataFrame([peak])).encode(x="time:Q", y="high:Q")
    side: dict[str, Any] = {"align": "right", "dx": -8} if late else {"align": "left", "dx": 8}
    return alt.layer(
        base.mark_point(filled=True, color=style.INK, opacity=1),
        base.mark_text(color=style.INK, dy=-5, **side).encode(text="label:N"),
    )


def memory_over_time(run: Run, by_model: bool = False) -> Chart:
    summary = run.summary
    rank, capacity = summary["peak_rank"], summary["capacity_bytes"]
    memory, phases = thinned(run.memory(rank)), run.phases(rank)
    end = max(memory["time_s"].max(), phases["end_s"].max(), 1e-9)
    memory = pd.concat([memory, memory.tail(1).assign(time_s=end)], ignore_index=True)
    time_name, tick = style.time_unit(end)
    size_name, unit = style.byte_unit(capacity)

    outside = summary["memory_bytes"]["context"] + summary["memory_bytes"]["communicators"]
    if outgrows_gpu(summary):
        memory["reserved_bytes"] = memory["allocated_bytes"]
    layers, time = _memory_layers(memory, outside, by_model) / unit, memory["time_s"] / tick
    top = 1.07 * max(capacity / unit, layers.sum(axis="columns").max())
    areas = _bands(layers, time, MODEL_COLOURS if by_model else MEMORY_COLOURS).encode(
        x=alt.X(
            "time:Q",
            title=f"time ({time_name}) on the host, which allocates ahead of the GPU and then waits for it",
        )
        .scale(domain=[0, end / tick], nice=False)
        .axis(grid=False, tickCount=10),
        y=alt.Y("high:Q", title=f"GPU memory ({size_name})").scale(domain=[0, top], nice=False),
    )
    most, when = memory["allocated_bytes"].max(), time.iloc[memory["allocated_bytes"].argmax()]
    limit = {"at": capacity / unit, "label": f"capacity {style.bytes_text(capacity)}"}
    phases = phases.assign(start=phases["start_s"] / tick, end=phases["end_s"] / tick)
    chart: Chart = alt.layer(
        areas,
        _phase_strip(phases, end / tick),
        style.limit_line(chart_of(pd.DataFrame([limit])), "at", "label"),
        _peak_marker(when, (outside + most) / unit, most, late=when * tick > 0.6 * end),
        _readings(layers, time, size_name),
    ).resolve_scale(color="independent", fill="independent")
    return chart.properties(
        width=style.WIDTH,
        height=style.HEIGHT,
        title=style.title(
            f"Memory of rank {rank} over the job{', by model' if by_model else ''}",
            f"{_topic(run)} {_memory_verdict(summary)}",
        ),
    )


def rank_groups(ranks: pd.DataFrame) -> pd.DataFrame:
    """Ranks one by one or, where they are too many, the fullest of each run of neighbours."""
    run_of = np.arange(len(ranks)) // -(-len(ranks) // RANK_BINS)
    fullness = (ranks["peak_device_bytes"] / ranks["capacity_bytes"]).groupby(run_of)
    members = ranks.index.to_series().groupby(run_of)
    return ranks.loc[fullness.idxmax()].assign(
        first=members.min().to_numpy(), last=members.max().to_numpy()
    )


def peaks_by_rank(run: Run) -> Chart:
    groups = rank_groups(run.ranks)
    count = len(run.ranks)
    name, unit = style.byte_unit(groups["capacity_bytes"].max())
    half = 0.4 if count <= 64 else 0.5
    groups = groups.assign(
        left=groups["first"] - half,
        right=groups["last"] + half,
        ranks=[
            f"{a}" if a == b else f"{a} to {b}" for a, b in groups[["first", "last"]].to_numpy()
        ],
        capacity=groups["capacity_bytes"] / unit,
        label=[f"capacity {style.bytes_text(size)}" for size in groups["capacity_bytes"]],
    )
    allocated, reserved, device = (groups[peak] / unit for peak in PEAKS)
    if outgrows_gpu(run.summary):
        reserved, device = allocated, allocated + device - reserved
    over = "over capacity"
    parts: dict[str, tuple[str, Any, Any]] = {
        "allocated": (style.BLUE, 0, allocated),
        OUTSIDE: (style.GREY, allocated, allocated + device - reserved),
        UNUSED: (style.PALE, allocated + device - reserved, device),
        over: (style.VERMILION, groups["capacity"], device.clip(lower=groups["capacity"])),
    }
    bars = pd.concat(
        groups[["left", "right", "ranks", "node"]].assign(part=part, low=low, high=high)
        for part, (_, low, high) in parts.items()
    ).query("high > low")

    x = alt.X("left:Q", title="rank").scale(domain=[-0.5, count - 0.5], nice=False)
    ticks: dict[str, Any] = {"values": list(range(count))} if count <= 32 else {"tickCount": 12}
    top = 1.07 * max(groups["capacity"].max(), device.max())
    palette = {part: colour for part, (colour, _, _) in reversed(parts.items())}
    seams: dict[str, Any] = {}
    if count > 64:
        seams["stroke"] = alt.Stroke("part:N", legend=None).scale(
            domain=list(palette), range=list(palette.values())
        )
    return alt.layer(
        chart_of(bars)
        .mark_rect(strokeWidth=0.6)
        .encode(
            x=x.axis(grid=False, format=",d", **ticks),
            x2="right:Q",
            y=alt.Y("high:Q", title=f"peak memory ({name})").scale(domain=[0, top], nice=False),
            y2="low:Q",
            color=style.colours("part", palette, bars["part"]),
            tooltip=[
                alt.Tooltip("ranks:N", title="rank"),
                alt.Tooltip("node:Q"),
                alt.Tooltip("part:N"),
                alt.Tooltip("high:Q", title=f"up to ({name})", format=",.2f"),
            ],
            **seams,
        ),
        style.limit_line(chart_of(groups[["capacity", "label"]]), "capacity", "label"),
    ).properties(
        width=style.WIDTH,
        height=style.HEIGHT * 3 // 4,
        title=style.title("Peak memory by rank", _topic(run)),
    )


def merged(spans: pd.DataFrame, length: float) -> pd.DataFrame:
    """Operations that start within half a pixel on one stream become one, named for the longest."""
    groups = spans.groupby(["stream", spans["start_s"] * TIMELINE_BINS // length])
    return spans.loc[groups["duration_s"].idxmax()].assign(
        start_s=groups["start_s"].min().to_numpy(),
        duration_s=groups["duration_s"].sum().to_numpy(),
        operations=groups.size().to_numpy(),
    )


def _ranks_to_draw(run: Run) -> dict[int, str]:
    """The busiest rank, and with a pipeline the first rank of the other stages, evenly spread."""
    busiest = run.summary["time_split"]["rank"]
    if not run.summary["pipeline"]:
        return {busiest: ""}
    stages = len(run.summary["pipeline"]["stages"])
    size = len(run.ranks) // stages
    drawn = np.linspace(0, stages - 1, min(stages, MOST_RANKS_DRAWN)).round().astype(int)
    ranks = {int(stage): int(stage) * size for stage in drawn} | {busiest // size: busiest}
    return {rank: f"stage {stage}: " for stage, rank in sorted(ranks.items())}


def step_timeline(run: Run) -> Chart:
    busiest = run.summary["time_split"]["rank"]
    rows = []
    for rank, prefix in _ranks_to_draw(run).items():
        spans = run.timeline(rank)
        spans = spans[spans["step"] == run.reported_step]
        if rank != busiest:
            spans = spans[spans["stream"] == "compute"]
        spans = spans.sort_values("stream", key=lambda names: names != "compute", kind="stable")
        rows.append(spans.assign(stream=prefix + spans["stream"]))
    spans = pd.concat(rows, ignore_index=True)
    streams = list(spans["stream"].unique())
    spans["start_s"] -= spans["start_s"].min()
    length = (spans["start_s"] + spans["duration_s"]).max()
    name, tick = style.time_unit(length)
    spans = merged(spans, length)
    # A transfer is drawn at least a pixel long, since it may be alone on its stream.
    least = np.where(spans["stream"].str.endswith("compute"), 0, length / style.WIDTH)
    bars = spans[["stream", "name", "operations"]].assign(
        start=(spans["start_s"] / tick).round(6),
        end=((spans["start_s"] + np.maximum(spans["duration_s"], least)) / tick).round(6),
        ms=(spans["duration_s"] * 1e3).round(4),
        work=spans["kind"].map(WORK_OF),
    )
    chart: Chart = (
        chart_of(bars)
        .mark_bar(clip=True, minBandSize=0)
        .encode(
            x=alt.X("start:Q", title=f"time in the step ({name})")
            .scale(domain=[0, length / tick], nice=False)
            .axis(tickCount=10),
            x2="end:Q",
            y=alt.Y("stream:N", title="stream").scale(domain=streams, paddingInner=0.2),
            color=style.colours("work", WORK_COLOURS, bars["work"]),
            tooltip=[
                alt.Tooltip("name:N"),
                alt.Tooltip("ms:Q", title="duration (ms)", format=".3~r"),
                alt.Tooltip("operations:Q", title="operations merged"),
            ],
        )
        .add_params(alt.selection_interval(name="zoom", bind="scales", encodings=["x"]))
        .properties(
            width=style.WIDTH,
            height=alt.Step(40 if len(streams) <= 6 else 24),
            title=style.title(
                f"Step {run.reported_step}, by stream",
                f"{_topic(run)} All streams of rank {busiest}, the busiest.",
            ),
        )
    )
    return chart


def time_breakdown(run: Run) -> Chart:
    step = run.summary["step_time_s"]
    path = pd.DataFrame(run.summary["critical_path"], columns=["part", "time_s"])
    name, tick = style.time_unit(step)
    bubble = ""
    if pipeline := run.summary["pipeline"]:
        bubble = (
            f" They include the pipeline's bubble of {style.seconds_text(pipeline['bubble_s'])}."
        )
    phases = [
        f"{phase} {style.seconds_text(seconds)}"
        for phase, seconds in run.summary.get("phase_time_s", {}).items()
        if seconds > 0
    ]
    by_phase = f" By phase: {', '.join(phases)}." if phases else ""
    bars = pd.DataFrame(
        {
            "part": path["part"].map(lambda part: PART_WORDS.get(part, part.replace("_", "-"))),
            "time": path["time_s"] / tick,
            "colour": path["part"].map(WORK_OF).map(WORK_COLOURS).fillna(style.GREY),
            "label": [f"{style.seconds_text(s)}  ({s / step:.1%})" for s in path["time_s"]],
        }
    )
    base = chart_of(bars).encode(
        x=alt.X("time:Q", title=f"time on the critical path ({name})")
        .scale(domain=[0, 1.18 * bars["time"].max()], nice=False)
        .axis(tickCount=8),
        y=alt.Y("part:N", title=None).scale(domain=list(bars["part"]), paddingInner=0.25),
        tooltip=[alt.Tooltip("part:N"), alt.Tooltip("label:N", title="time")],
    )
    return alt.layer(
        base.mark_bar().encode(color=alt.Color("colour:N", scale=None)),
        base.mark_text(align="left", dx=5).encode(text="label:N"),
    ).properties(
        width=style.WIDTH,
        height=alt.Step(30),
        title=style.title(
            f"Where a step of {style.seconds_text(step)} goes",
            f"{_topic(run)} Rank {run.summary['time_split']['rank']}. Transfers "
            f"count only for the time that compute waits for them.{bubble}{by_phase}",
        ),
    )
