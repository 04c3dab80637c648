#!/usr/bin/env python3
"""Score a shardsim executable against reference cases.

    score.py --bin build/shardsim scenarios/cases/measured/*.jsonl

This is the plain twin of `shardsim validate`, and the tests compare the two.

Each case's scenario goes to `shardsim run - --json`. Errors are |predicted / measured - 1|.
A family weighs at most as much as ten runs, so no single table decides a total.
A case that is refused, crashes or times out counts as a 100% error and a wrong verdict.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
GIB = 2**30
FAMILY_WEIGHT = 10

# Key in a case's "measured" -> path in the run summary, and summary units per measured unit.
FIGURES: dict[str, tuple[str, int]] = {
    "step_time_s": ("step_time_s", 1),
    "peak_allocated_gib": ("peak_allocated_bytes", GIB),
    "peak_reserved_gib": ("peak_reserved_bytes", GIB),
    "peak_device_gib": ("peak_device_bytes", GIB),
    "host_peak_gib": ("host_peak_bytes", GIB),
    "parameters": ("parameters", 1),
    "trainable_parameters": ("trainable_parameters", 1),
    "flops_per_step": ("flops_per_step", 1),
    "activation_bytes": ("activation_bytes", 1),
    "peak_tensor_bytes": ("peak_tensor_bytes", 1),
    "oom_requested_bytes": ("oom.requested_bytes", 1),
    "job_peak_tensor_bytes": ("peak_allocated_bytes", 1),
    "host_tensor_bytes": ("host_tensor_bytes", 1),
    "all_gather_count": ("transfers.all_gather.count", 1),
    **{
        f"{kind}_bytes": (f"transfers.{kind}.bytes", 1)
        for kind in ("all_gather", "reduce_scatter", "all_reduce", "to_device", "to_host")
    },
}
# Right-or-wrong checks: a run that fitted, one that did not, and where the latter failed.
VERDICTS = ("fits", "fails", "fails_where")


@dataclass(frozen=True)
class Check:
    case: str
    family: str
    metric: str
    error: float  # signed and relative; for a verdict, 0 when right and 1 when wrong
    detail: str


def load(paths: Iterable[Path]) -> list[Json]:
    return [json.loads(line) for path in paths for line in path.read_text().splitlines() if line]


def scenario_of(case: Json) -> Json:
    """With the case's versions, where its scenario has none."""
    names = ("torch", "transformers", "deepspeed", "accelerate", "peft", "trl", "date")
    versions = {name: value for name, value in case.get("software", {}).items() if name in names}
    return {"software": versions, **case["scenario"]}


def simulate(binary: Path, scenario: Json, *flags: str) -> Json:
    """The run summary, or {"error": message}."""
    command = [str(binary), "run", "-", "--json", *flags]
    try:
        done = subprocess.run(
            command,
            check=False,
            input=json.dumps(scenario),
            capture_output=True,
            text=True,
            timeout=60,
        )
        if done.returncode == 0:
            return dict(json.loads(done.stdout))
        return {"error": f"exit {done.returncode}: {done.stderr.strip()[:160]}"}
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        return {"error": str(error)[:160]}


def lookup(summary: Json, path: str) -> Any:
    value: Any = summary
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def compare(case: Json, summary: Json) -> Iterator[Check]:
    measured = case["measured"]

    def check(metric: str, error: float, predicted: object, expected: object) -> Check:
        detail = summary.get("error") or f"predicted {predicted}, measured {expected}"
        return Check(case["id"], case["family"], metric, error, detail)

    for metric, (path, unit) in FIGURES.items():
        if metric not in measured:
            continue
        expected, value = measured[metric], lookup(summary, path)
        if not isinstance(value, (int, float)) or not math.isfinite(value):
            yield check(metric, 1.0, value, expected)
        else:
            error = value / unit / expected - 1 if expected else float(value != 0)
            yield check(metric, error, f"{value / unit:.6g}", expected)
    if "fits" in measured:
        wrong = summary.get("fits") is not measured["fits"]
        yield check(
            "fits" if measured["fits"] else "fails", wrong, summary.get("fits"), measured["fits"]
        )
    if "oom_phase" in measured:
        where = lookup(summary, "oom.device"), lookup(summary, "oom.phase")
        wrong = where[0] != measured["oom_device"] or where[1] not in measured["oom_phase"]
        yield check("fails_where", wrong, where, (measured["oom_device"], measured["oom_phase"]))


def run_cases(binary: Path, cases: list[Json]) -> list[Check]:
    with ThreadPoolExecutor(2) as pool:
        summaries = list(pool.map(lambda case: simulate(binary, scenario_of(case)), cases))
    return [check for case, summary in zip(cases, summaries) for check in compare(case, summary)]


def weighted_errors(checks: list[Check], metric: str) -> list[tuple[float, float]]:
    chosen = [check for check in checks if check.metric == metric]
    sizes = Counter(check.family for check in chosen)
    return sorted(
        (abs(check.error), min(1, FAMILY_WEIGHT / sizes[check.family])) for check in chosen
    )


def quantile(checks: list[Check], metric: str, share: float) -> float:
    """The error that this share of the weight stays within; NaN without any such check."""
    errors = weighted_errors(checks, metric)
    remaining = share * sum(weight for _, weight in errors)
    for error, weight in errors:
        remaining -= weight
        if remaining <= 1e-9:
            return error
    return math.nan


def share_right(checks: list[Check], metric: str) -> float:
    errors = weighted_errors(checks, metric)
    total = sum(weight for _, weight in errors)
    return sum(weight for error, weight in errors if not error) / total if total else math.nan


def print_table(title: str, checks: list[Check]) -> None:
    print(title)
    for metric, count in Counter(check.metric for check in checks).items():
        if metric in VERDICTS:
            figures = f"right {share_right(checks, metric):7.1%}"
        else:
            shares = (("median", 0.5), ("p90", 0.9), ("max", 1.0))
            figures = "  ".join(
                f"{name} {quantile(checks, metric, share):7.2%}" for name, share in shares
            )
        print(f"  {metric:22}{count:5}  {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="+", type=Path, help="JSON Lines files")
    parser.add_argument("--bin", type=Path, default=Path("build/shardsim"))
    parser.add_argument(
        "--families", action="store_true", help="also print a table for each family"
    )
    parser.add_argument(
        "--worst", type=int, default=10, metavar="N", help="list the N largest errors"
    )
    args = parser.parse_args()

    checks = run_cases(args.bin, load(args.cases))
    for family in sorted({check.family for check in checks}) if args.families else ():
        print_table(family, [check for check in checks if check.family == family])
    print_table("all", checks)
    for check in sorted(checks, key=lambda check: -abs(check.error))[: args.worst]:
        if check.error:
            print(f"{check.error:+8.1%}  {check.case}  {check.metric}: {check.detail}")


if __name__ == "__main__":
    main()
