"""Tests that need PyTorch. tools/test-torch runs them, with `build/python` importable."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def command(tmp_path):
    """Runs the executable in the test's own folder, with empty caches there."""
    caches = {"XDG_CACHE_HOME": "cache", "HF_HOME": "hub"}
    environment = os.environ | {name: str(tmp_path / folder) for name, folder in caches.items()}

    def run(*words, status=0, **variables):
        done = subprocess.run(
            [os.environ.get("SHARDSIM", ROOT / "build/shardsim"), *map(str, words)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=environment | {"HF_HUB_OFFLINE": "1"} | variables,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done

    return run
