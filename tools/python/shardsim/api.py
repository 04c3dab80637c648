"""The commands as functions. Each releases the GIL while it simulates.

A scenario is a path or a mapping. `model`, `cluster`, `accelerate`, `deepspeed`, `launch` and
`set` amend it as the flags of those names do. Bad input raises InputError.
"""

from __future__ import annotations

import json
import os
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from shardsim import _core
from shardsim.errors import InputError
from shardsim.jobs import (
    Document,
    PathLike,
    Sources,
    fetch_configs,
    make_job,
    models_named,
    to_json,
)
from shardsim.results import Run, load

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A point takes milliseconds, so a task carries many: enough tasks to keep a cluster busy, and none
# so long that the others wait for it.
TASKS, MOST_POINTS_A_TASK = 256, 200


def _job(scenario: Document | None, sources: Sources, vary: Mapping[str, Any]) -> _core.Job:
    job = make_job(scenario, sources)
    fetch_configs(models_named(job, vary), scenario)
    return job


def _path(path: PathLike | None) -> str:
    return "" if path is None else os.fspath(path)


@contextmanager
def _result_file(output: PathLike | None) -> Iterator[str]:
    """`output`, or else a temporary file: a table is always what `load` would give."""
    if output is not None:
        yield os.fspath(output)
        return
    with tempfile.TemporaryDirectory(prefix="shardsim-") as folder:
        yield str(Path(folder, "result.h5"))


def _table_in(path: str) -> pd.DataFrame:
    table = load(path)
    assert isinstance(table, pd.DataFrame)
    return table


def _listed(items: object) -> object:
    """As on the command line, "a,b" is a list."""
    return [item.strip() for item in items.split(",")] if isinstance(items, str) else items


def _warn(texts: Iterable[str]) -> None:
    for text in texts:
        warnings.warn(text, stacklevel=3)


def run(
    scenario: Document | None = None,
    *,
    output: PathLike | None = None,
    trace: PathLike | None = None,
    fold: bool = True,
    timelines: bool = True,
    **sources: Unpack[Sources],
) -> Run:
    """Simulates one job. `output` names an HDF5 file to write, and `trace` one for Perfetto.

    Without `timelines` it is faster, and a rank's timeline, memory and phases are empty.
    """
    if not timelines and (output is not None or trace is not None):
        raise InputError("output= and trace= hold the timelines; leave out timelines=False")
    result = Run(_job(scenario, sources, {}).run(fold, timelines, _path(output), _path(trace)))
    _warn(result.summary["warnings"])
    return result


def _simulate_points(packed_sweep: str, points: list[str]) -> list[str]:
    """What a worker runs. Unlike the extension's own functions, it can be pickled."""
    return _core.simulate_points(packed_sweep, points)


def _rows_from(
    executor: Executor, packed_sweep: str, points: list[str]
) -> Iterator[tuple[int, str]]:
    """Each point's position and row, as they are finished."""
    size = min(max(len(points) // TASKS, 1), MOST_POINTS_A_TASK)
    tasks = {
        executor.submit(_simulate_points, packed_sweep, points[start : start + size]): start
        for start in range(0, len(points), size)
    }
    try:
        for task in as_completed(tasks):
            yield from enumerate(task.result(), tasks.pop(task))
    finally:
        for task in tasks:
            task.cancel()


def sweep(
    scenario: Document | None = None,
    vary: Mapping[str, Any] | None = None,
    *,
    output: PathLike | None = None,
    csv: PathLike | None = None,
    timelines: bool = False,
    resume: bool = False,
    jobs: int = 0,
    executor: Executor | None = None,
    **sources: Unpack[Sources],
) -> pd.DataFrame:
    """Simulates the cross product of `vary` and the scenario's `sweep` block: a row a point.

    `vary` maps dotted keys to lists, or to ranges such as "8..512:x2". Points run on `jobs`
    threads (0: every core), or on any `concurrent.futures` executor whose workers have shardsim.
    """
    if jobs < 0:
        raise InputError(f"jobs: found {jobs}; expected a number of threads, or 0 for every core")
    if (timelines or resume) and output is None:
        raise InputError("timelines= and resume= need output=, the HDF5 file that holds the sweep")
    job, axes = _job(scenario, sources, vary or {}), to_json(vary or {})
    run_elsewhere = partial(_rows_from, executor) if executor is not None else None
    with _result_file(output) as path:
        _warn(job.sweep(axes, path, _path(csv), timelines, resume, jobs, run_elsewhere))
        return _table_in(path)


def advise(scenario: Document | None = None, **sources: Unpack[Sources]) -> pd.DataFrame:
    """Changes that make a job fit or run faster, best first. A row's `set` applies it."""
    rows = json.loads(_job(scenario, sources, {}).advise())
    return pd.DataFrame(rows, columns=None if rows else ["set", "fits", "verdict", "step_time_s"])


def plan(
    scenario: Document | None = None,
    *,
    tokens: float | str,
    global_batch: int | None = None,
    batch_tolerance: float | None = None,
    machines: Iterable[Document] | str | None = None,
    prices: Document | None = None,
    deadline: float | str | None = None,
    budget: float | None = None,
    max_gpus: int | None = None,
    world_sizes: Iterable[int] | str | None = None,
    keep: Iterable[str] | None = None,
    marginal: bool = False,
    exhaustive: bool = False,
    all: bool = False,
    jobs: int | None = None,
    output: PathLike | None = None,
    csv: PathLike | None = None,
    **sources: Unpack[Sources],
) -> pd.DataFrame:
    """The fastest settings on each cluster that fits, with `hours`, `cost` and `frontier`.

    The arguments work as the flags of `shardsim plan` with those names; a bare `deadline` is in
    hours. A row's `set` makes the scenario that choice.
    """
    if global_batch is not None:
        sources["set"] = {**(sources.get("set") or {}), "workload.global_batch": global_batch}
    request = {
        "tokens": tokens,
        "machines": _listed(machines),
        "prices": prices,
        "deadline": deadline,
        "budget": budget,
        "max_gpus": max_gpus,
        "world_sizes": _listed(world_sizes),
        "keep": _listed(keep),
        "marginal": marginal,
        "exhaustive": exhaustive,
        "batch_tolerance": batch_tolerance,
        "all": all,
        "jobs": jobs or None,
    }
    given = to_json({key: value for key, value in request.items() if value is not None})
    with _result_file(output) as path:
        _warn(_job(scenario, sources, {}).plan(given, path, _path(csv)))
        return _table_in(path)


def largest(
    scenario: Document | None = None,
    what: Literal["batch", "seq_len", "model"] = "batch",
    **sources: Unpack[Sources],
) -> dict[str, Any]:
    """The largest micro-batch, length or model that fits, as `plan --largest --json` gives it."""
    return dict(json.loads(_job(scenario, sources, {}).largest(to_json(what))))
