"""Runs the golden scenarios and turns the results into the text that is kept beside this file."""

import argparse
import collections
import hashlib
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from golden_programs import PROGRAMS
from golden_scenarios import scenarios

HERE = Path(__file__).resolve().parent
SUMMARIES, WORDING = HERE / "summaries.tsv", HERE / "wording.txt"

# The summary's figures that the table holds as they are.
FIGURES = [
    "verdict",
    "peak_phase",
    "peak_rank",
    "peak_allocated_bytes",
    "peak_reserved_bytes",
    "peak_device_bytes",
    "peak_tensor_bytes",
    "activation_bytes",
    "host_peak_bytes",
    "nvme_peak_bytes",
    "alloc_retries",
    "parameters",
    "trainable_parameters",
    "flops_per_step",
    "tokens_per_step",
    "step_time_s",
    "oom.device",
    "oom.phase",
    "stats.rank_classes",
]

# The others, of which the table holds one digest for each group.
DIGESTS = {
    "memory_bytes": "memory_bytes",
    "phases": "phases",
    "time_split": "time_split",
    "critical_path": "critical_path",
    "pipeline": "pipeline",
    "throughput": "tokens_per_s_per_gpu mfu world_size nodes",
    "capacities": """fits verdicts capacity_bytes headroom_bytes needed_bytes host_capacity_bytes
        nvme_capacity_bytes""",
    "ranges": """peak_allocated_low_bytes peak_allocated_high_bytes peak_device_low_bytes
        peak_device_high_bytes step_time_low_s step_time_high_s""",
    "oom": """oom.rank oom.requested_bytes oom.allocated_bytes oom.reserved_bytes oom.capacity_bytes
        oom.unsharded_bytes oom.memory_bytes oom.live.category oom.live.count oom.live.bytes""",
}
COLUMNS = [*FIGURES, "warnings", *DIGESTS]


def shardsim(scenario, *arguments):
    executable = os.environ.get("SHARDSIM", HERE.parents[1] / "build/shardsim")
    return subprocess.run(
        [executable, *arguments, "-"],
        input=json.dumps(scenario),
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=False,
    )


def number_by_appearance(program):
    """Counts events, and the buffers of each name, in the order in which they appear.

    The simulator numbers all buffers in one sequence, so one more would change every later line.
    """
    seen = collections.defaultdict(dict)

    def renumber(match):
        name, separator, number = match.groups()
        numbers = seen[name]
        return f"{name}{separator}{numbers.setdefault(number, len(numbers))}"

    buffer = (
        r"(?:(?<=alloc )|(?<=free )|(?<=move )|(?<=\d to )|(?<=read )|(?<=write )|(?<=stream ))"
    )
    program = re.sub(buffer + r"([^#\n]+)(#)(\d+)", renumber, program)
    return re.sub(r"(_event)( )(\d+)", renumber, program)


def program_text(name):
    done = shardsim(PROGRAMS[name], "show", "--program")
    assert done.returncode == 0, f"{name}: {done.stderr}"
    return number_by_appearance(done.stdout)


def summaries():
    """The summary of every scenario by name. A refused one has only `verdict` and `error`."""

    def summarise(item):
        name, scenario = item
        done = shardsim(scenario, "run", "--json")
        assert done.returncode in (0, 2), f"{name}: {done.stderr}"
        if done.returncode == 2:
            return name, {"verdict": "refused", "error": done.stderr}
        return name, json.loads(done.stdout)

    with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
        return dict(pool.map(summarise, scenarios().items()))


def look_up(value, path):
    """Follows a dotted path, through each item of a list. What is absent is None."""
    for key in path.split("."):
        value = [item[key] for item in value] if isinstance(value, list) else (value or {}).get(key)
    return value


def digested(summary, column):
    return {path: look_up(summary, path) for path in DIGESTS[column].split()}


def row(summary):
    cells = {path: look_up(summary, path) for path in FIGURES}
    cells["warnings"] = len(summary.get("warnings", []))
    for column in DIGESTS:
        figures = digested(summary, column)
        present = any(figure is not None for figure in figures.values())
        text = json.dumps(figures, sort_keys=True)
        cells[column] = hashlib.sha256(text.encode()).hexdigest()[:6] if present else None
    return {column: "-" if cell is None else str(cell) for column, cell in cells.items()}


def table_text(results):
    rows = [[name, *row(summary).values()] for name, summary in results.items()]
    return "".join("\t".join(cells) + "\n" for cells in [["scenario", *COLUMNS], *rows])


def recorded_rows():
    header, *rows = (line.split("\t") for line in SUMMARIES.read_text().splitlines())
    return {name: dict(zip(header[1:], cells, strict=True)) for name, *cells in rows}


def wording_text(results):
    """Each warning, refusal and description of a failure, followed by the scenarios that give it."""
    names = collections.defaultdict(list)
    for name, summary in results.items():
        texts = [f"warning: {warning}" for warning in summary.get("warnings", [])]
        if summary.get("oom"):
            texts += [f"oom.{key}: {summary['oom'][key]}" for key in ("op", "cause")]
        if "error" in summary:
            texts.append(summary["error"].strip())
        for text in texts:
            names[text].append(name)
    return "".join(f"{text}\n    {' '.join(users)}\n" for text, users in names.items())


def main():
    parser = argparse.ArgumentParser(
        prog="tools/goldens/update",
        description="Rewrites tests/goldens from the executable that SHARDSIM names.",
    )
    parser.add_argument("--wording", action="store_true", help="rewrite only wording.txt")
    parser.add_argument("--print", metavar="NAME", help="print one scenario, and rewrite nothing")
    arguments = parser.parse_args()
    if arguments.print:
        known = PROGRAMS | scenarios()
        if arguments.print not in known:
            parser.error(f"no program or row is named {arguments.print}")
        print(json.dumps(known[arguments.print], indent=2))
        return
    results = summaries()
    WORDING.write_text(wording_text(results), encoding="utf-8")
    if not arguments.wording:
        SUMMARIES.write_text(table_text(results))
        for name in PROGRAMS:
            (HERE / f"programs/{name}.txt").write_text(program_text(name))


if __name__ == "__main__":
    main()
