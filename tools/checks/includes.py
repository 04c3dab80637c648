#!/usr/bin/env python3
"""Check that includes point one way, as the USES lists of sim/CMakeLists.txt say.

Also keeps the libraries that dominate build time out of the headers under sim/.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

HEAVY = (
    "boost/",
    "Eigen/",
    "yaml-cpp/",
    "hdf5",
    "H5",
    "nlohmann/",
    "CLI/",
    "pugixml",
    "tbb/",
    "unicode/",
    "oneapi/",
)


def reachable_folders(cmake: str) -> dict[str, set[str]]:
    """Each folder with itself and all that it uses. A use of a later folder would allow a cycle."""
    reachable: dict[str, set[str]] = {}
    for name, rest in re.findall(r"^shardsim_folder\((\w+)([^)]*)\)", cmake, re.MULTILINE):
        uses = rest.partition("LINKS")[0].replace("USES", "").split()
        if later := [use for use in uses if use not in reachable]:
            sys.exit(f"sim/CMakeLists.txt: {name} uses {later[0]}, which does not come before it")
        reachable[name] = {name}.union(*(reachable[use] for use in uses))
    return reachable


def faults(root: Path) -> Iterator[str]:
    reachable = reachable_folders((root / "sim/CMakeLists.txt").read_text())
    for path in sorted((root / "sim").rglob("*.[ch]pp")):
        shown = path.relative_to(root)
        folder = shown.parts[1]
        allowed = tuple(f"sim/{name}/" for name in reachable.get(folder, ()))
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if not (include := re.match(r'\s*#\s*include\s*(["<])([^">]+)', line)):
                continue
            bracket, target = include.groups()
            ours = bracket == '"' or target.startswith("sim/")
            if ours and (not target.startswith(allowed) or ".." in target):
                yield f"{shown}:{number}: sim/{folder} may not include {target}"
            elif path.suffix == ".hpp" and target.startswith(HEAVY):
                yield f"{shown}:{number}: keep {target} out of headers"


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2]))
    sys.exit("\n".join(found) or None)
