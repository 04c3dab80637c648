"""End-to-end tests run the executable that SHARDSIM names, or build/shardsim."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Shardsim:
    """Runs the executable in a test's own folder, with empty caches there and no PyTorch."""

    root = ROOT

    def __init__(self, folder: Path) -> None:
        self.path = Path(os.environ.get("SHARDSIM", ROOT / "build/shardsim")).resolve()
        self.folder = folder
        self.environment = {
            **os.environ,
            "HF_HUB_CACHE": str(folder / "hub"),
            "HF_HUB_OFFLINE": "1",
            "XDG_CACHE_HOME": str(folder / "cache"),
            "SHARDSIM_PYTHON": sys.executable,
        }

    def __call__(
        self, *arguments: object, stdin: str = "", status: int | None = 0, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Fails the test unless the exit status is `status`, which None leaves open."""
        done = subprocess.run(
            [self.path, *map(str, arguments)],
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            check=False,
            **{"cwd": self.folder, "env": self.environment, "timeout": 300, **options},
        )
        assert status in (None, done.returncode), done.stderr
        return done

    def json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self(*arguments, "--json", **options).stdout)


@pytest.fixture
def shardsim(tmp_path: Path) -> Shardsim:
    return Shardsim(tmp_path)


@pytest.fixture
def shared() -> Path:
    """The folder of other people's files beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
