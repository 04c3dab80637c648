#!/usr/bin/env python3
"""Draw random scenarios for measure.py. Architectures come in turn, and all else is drawn.

tools/reference/draw.py --seed 1 --count 60 | tools/reference/measure.py - > cases.jsonl
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

from reference.scenarios import frameworks, objectives, recent_models, single_gpu


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--fake", action="store_true", help="draw for measure.py --fake")
    parser.add_argument("--recent", action="store_true", help="the same, of the recent models")
    parser.add_argument("--objectives", action="store_true", help="draw jobs for TRL's trainers")
    kinds = single_gpu.KINDS + recent_models.KINDS + objectives.KINDS
    parser.add_argument("--only", nargs="+", choices=kinds, metavar="KIND")
    args = parser.parse_args()
    family = recent_models if args.recent else single_gpu if args.fake else frameworks
    if args.objectives:
        family = objectives
    kinds = args.only or family.KINDS
    for index in range(args.count):
        kind = kinds[index % len(kinds)]
        print(json.dumps(family.draw_case(kind, f"{kind}-{args.seed}-{index}")))


if __name__ == "__main__":
    main()
