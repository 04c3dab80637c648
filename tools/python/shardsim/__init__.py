"""Simulates GPU clusters training neural networks. docs/python.md is the guide."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardsim.errors import InputError

if TYPE_CHECKING:
    from shardsim._core import __version__ as __version__
    from shardsim.api import advise, largest, plan, run, sweep
    from shardsim.pictures.charts import charts
    from shardsim.results import Run, load
    from shardsim.tracing.api import trace as trace

__all__ = ["InputError", "Run", "advise", "charts", "largest", "load", "plan", "run", "sweep"]

# Imported on first use: the command starts without pandas, and pictures need no extension.
_HOMES = {
    "__version__": "_core",
    **dict.fromkeys(["advise", "largest", "plan", "run", "sweep"], "api"),
    **dict.fromkeys(["Run", "load"], "results"),
    "charts": "pictures.charts",
    "trace": "tracing.api",  # Not in __all__, since it needs PyTorch.
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'shardsim' has no attribute {name!r}")
        return getattr(import_module(f"shardsim.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", "trace"]
