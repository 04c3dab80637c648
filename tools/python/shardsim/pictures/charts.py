"""Charts of a result. Each is defined once, for picture files and for the report alike."""

from __future__ import annotations

import pandas as pd
from altair.utils.schemapi import debug_mode

from shardsim.pictures.plan import plan_charts
from shardsim.pictures.run import run_charts
from shardsim.pictures.style import Chart, styled
from shardsim.pictures.sweep import sweep_charts
from shardsim.results import Run


def charts(result: Run | pd.DataFrame) -> dict[str, Chart]:
    """Altair charts of what `run`, `sweep`, `plan` or `load` returned, by name."""
    with debug_mode(False):  # Checking each part against the schema takes longer than drawing it.
        if isinstance(result, Run):
            drawn = run_charts(result)
        elif result.attrs.get("kind") == "plan":
            drawn = plan_charts(result)
        else:
            drawn = sweep_charts(result)
        return {name: styled(chart) for name, chart in drawn.items()}
