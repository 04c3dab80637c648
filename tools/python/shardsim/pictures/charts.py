"""Charts of a result. Each is defined once, for picture files and for the report alike."""

from __future__ import annotations

import os

import pandas as pd
from altair.utils.schemapi import debug_mode

from shardsim.errors import InputError
from shardsim.pictures.plan import plan_charts
from shardsim.pictures.run import run_charts
from shardsim.pictures.style import Chart, styled
from shardsim.pictures.sweep import sweep_charts
from shardsim.results import Run, load


def charts(result: Run | pd.DataFrame | str | os.PathLike[str]) -> dict[str, Chart]:
    """Altair charts of a result file, or of what `run`, `sweep`, `plan` or `load` gave, by name."""
    if isinstance(result, str | os.PathLike):
        result = load(result)
    with debug_mode(False):  # Checking each part against the schema takes longer than drawing it.
        if isinstance(result, Run):
            drawn = run_charts(result)
        elif result.attrs.get("kind") == "plan":
            drawn = plan_charts(result)
        elif result.empty:
            raise InputError("the table has no rows, so there is nothing to draw")
        else:
            drawn = sweep_charts(result)
        return {name: styled(chart) for name, chart in drawn.items()}
