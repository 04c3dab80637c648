#!/usr/bin/env python3
"""Run clang-tidy on the project's C++ as a configured build compiles it, each folder as one file."""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FOLDERS = [ROOT / name for name in ("sim", "tests", "tools")]
EXEMPT = {
    ROOT / "tests/support/main.cpp",  # Three lines round the whole of Catch2.
    ROOT / "tools/reference/counting/device.cpp",  # Needs PyTorch: tools/test-torch checks it.
}


def sources_of(unit: Path) -> set[Path]:
    """The files that a unity file includes, or else the file itself."""
    if unit.parent.name != "Unity":
        return {unit.resolve()}
    names = re.findall(r'^#include "(.*)"$', unit.read_text(encoding="utf-8"), re.MULTILINE)
    return {(unit.parent / name).resolve() for name in names}


def tidy(build: Path, unit: Path) -> str:
    """The findings, which are empty only if it passed."""
    command = ["clang-tidy-19", "-p", str(build), "--quiet", f"--config-file={ROOT}/.clang-tidy"]
    # The compiler's own warnings are the build's to judge.
    command += ["--extra-arg=-Wno-error", "--extra-arg=-fno-caret-diagnostics", str(unit)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return f"{done.stdout}{done.stderr}failed on {unit}\n" if done.returncode else ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=FOLDERS, help="folders or files")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    wanted = {
        source.resolve()
        for path in arguments.paths
        for source in ([path] if path.suffix == ".cpp" else path.rglob("*.cpp"))
    } - EXEMPT
    if not wanted:
        parser.error("the paths hold no .cpp file")
    database = json.loads((arguments.build / "compile_commands.json").read_text(encoding="utf-8"))
    files = {Path(entry["file"]) for entry in database}
    units = {unit: held for unit in files if unit.exists() and (held := sources_of(unit) & wanted)}
    unbuilt = wanted.difference(*units.values())
    for source in sorted(unbuilt):
        print(f"{source}: no target compiles this file")

    # The largest first, so that the jobs end together.
    order = sorted(units, key=lambda unit: -sum(source.stat().st_size for source in units[unit]))
    failed = bool(unbuilt)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for findings in pool.map(lambda unit: tidy(arguments.build, unit), order):
            print(findings, end="", flush=True)
            failed = failed or bool(findings)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
