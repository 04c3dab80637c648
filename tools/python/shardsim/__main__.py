"""The `shardsim` command: the bundled executable, with this Python for its pictures."""

from __future__ import annotations

import argparse
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from shardsim import _core
from shardsim.errors import InputError
from shardsim.jobs import fetch_configs, make_job, models_named


def fetch_models(words: list[str]) -> None:
    """Fetches the configs that a command line names. The executable judges everything else."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--model")
    parser.add_argument("--launch")
    parser.add_argument("--set", "--vary", dest="settings", action="append", default=[])
    try:
        flags, rest = parser.parse_known_args(words)
    except argparse.ArgumentError:
        return
    files = (word for word in rest if word.endswith((".yaml", ".yml", ".json")))
    scenario = next((word for word in files if Path(word).is_file()), None)
    models: list[object] = []
    with suppress(InputError):
        models = models_named(make_job(scenario, {"launch": flags.launch}), {})
    overrides = [flags.model] if flags.model else []
    for key, _, values in (setting.partition("=") for setting in flags.settings):
        overrides += values.split(",") if key == "model" else []
    fetch_configs(overrides + models[1 if overrides else 0 :], scenario)


def main() -> NoReturn:
    try:
        fetch_models(sys.argv[1:])
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    executable = Path(_core.__file__).parent / "bin" / "shardsim"
    environment = {"SHARDSIM_PYTHON": sys.executable, **os.environ}
    os.execve(executable, ["shardsim", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
