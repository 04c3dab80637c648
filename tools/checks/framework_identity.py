#!/usr/bin/env python3
"""Check that no code outside sim/frameworks and sim/import asks which framework runs.

Other code asks what the framework does, through its FrameworkSpec, so that a new framework needs no
change there. The frameworks' names are read from their specs.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

CHECKED = ("sim", "tools/cli", "tools/python")
EXEMPT = ("sim/frameworks/", "sim/import/")
# `deepspeed` is also the scenario key that names a DeepSpeed config, and a package on PyPI.
NAME_LISTS = ("sim/scenario/keys.hpp", "sim/software/software.hpp")

STRING_OR_COMMENT = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL
)
SPEC = re.compile(r'FrameworkSpec\s+(\w+)\s*\{\s*\.name\s*=\s*"(\w+)"')


def without_comments(source: str) -> str:
    """The source with the same line numbers and no comments."""
    return STRING_OR_COMMENT.sub(
        lambda found: found["string"] or "\n" * found[0].count("\n"), source
    )


def identity_tests(root: Path) -> re.Pattern[str]:
    """Matches the ways in which code can tell one framework from the others."""
    specs = [
        spec
        for path in (root / "sim/frameworks").rglob("*.cpp")
        for spec in SPEC.findall(path.read_text(encoding="utf-8"))
    ]
    if not specs:
        sys.exit("sim/frameworks: found no FrameworkSpec, so there are no names to look for")
    symbols, names = ("|".join(column) for column in zip(*specs, strict=True))
    name = r"(?:framework|spec)\w*(?:->|\.)(?:name|wording\.title)"
    ways = (
        rf'"(?:{names})"',
        rf"\b(?:{symbols})\b",
        rf"{name}\s*(?:[=!]=|\.(?:starts_with|ends_with|contains|find)\b)",
        rf"[=!]=\s*[\w.>-]*{name}",
        r"[=!]=\s*&?(?:frameworks::)?(?:named|default_for|all)\(",
        r"position_of\([^()]*\)\s*[=!<>]=?\s*\d",
    )
    return re.compile("|".join(ways))


def faults(root: Path) -> Iterator[str]:
    tests = identity_tests(root)
    for path in sorted(file for folder in CHECKED for file in (root / folder).rglob("*.[ch]pp")):
        shown = path.relative_to(root).as_posix()
        if shown.startswith(EXEMPT) or shown in NAME_LISTS:
            continue
        code = without_comments(path.read_text(encoding="utf-8"))
        for found in tests.finditer(code):
            line = code.count("\n", 0, found.start()) + 1
            yield (
                f"{shown}:{line}: {found[0]} asks which framework runs; "
                "ask its Traits or Behaviours what it does"
            )


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2]))
    sys.exit("\n".join(found) or None)
