#!/usr/bin/env python3
"""Measure scenarios with the real libraries, without a GPU.

    tools/reference/measure.py records.jsonl > measured.jsonl

Each line is a scenario, or a record that has one under "scenario". The libraries are the releases
that its `software` names, and are installed on first use. docs/reference-tool.md explains the
figures. A record that cannot be measured is reported on stderr and makes the exit status 1.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from reference.environments import NEWEST, environment


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("records", type=argparse.FileType(), help="JSON Lines file, or - for stdin")
    parser.add_argument("--fake", action="store_true", help="use fake tensors, and count FLOPs")
    parser.add_argument("--real", action="store_true", help="with --fake: use real CPU tensors")
    parser.add_argument("--trace", action="store_true", help="print allocations and transfers")
    parser.add_argument("--live", action="store_true", help="print what is live at each peak")
    parser.add_argument("--calls", action="store_true", help="count the framework's Python calls")
    args = parser.parse_args()
    flags = [f"--{flag}" for flag in ("real", "trace", "live", "calls") if getattr(args, flag)]

    by_versions = defaultdict(list)
    for number, line in enumerate(args.records, 1):
        if line.strip():
            record = json.loads(line)
            record = record if "scenario" in record else {"scenario": record}
            named = record.get("software", {}) | record["scenario"].get("software", {})
            versions = tuple(str(named.get(library, newest)) for library, newest in NEWEST.items())
            by_versions[versions].append(json.dumps({"id": f"line-{number}"} | record) + "\n")

    status = 0
    for versions, lines in by_versions.items():
        chosen = environment(dict(zip(NEWEST, versions, strict=True)), with_device=not args.fake)
        module = "reference.fake" if args.fake else "reference.counting"
        done = subprocess.run(
            [chosen.python, "-m", module, *flags],
            input="".join(lines),
            text=True,
            env=os.environ | chosen.variables,
            check=False,
        )
        status |= done.returncode != 0
    return status


if __name__ == "__main__":
    sys.exit(main())
