"""Tests of the Python package and of the files that users open. `build/python` must be importable."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import shardsim

Command = Callable[..., subprocess.CompletedProcess[str]]

MODEL = {
    "model_type": "llama",
    "hidden_size": 2048,
    "intermediate_size": 5632,
    "num_hidden_layers": 4,
    "num_attention_heads": 16,
}


@pytest.fixture(scope="session")
def job() -> dict[str, Any]:
    """A small job on two nodes, whose straggler splits the ranks into classes."""
    return {
        "model": MODEL,
        "cluster": {
            "machine": "dgx-a100",
            "nodes": 2,
            "stragglers": [{"rank": 3, "slowdown": 1.3}],
        },
        "workload": {"seq_len": 2048, "eval": {"samples": 16}, "save": {"state_dict": "full"}},
        "strategy": {"framework": "fsdp2"},
    }


@pytest.fixture(scope="session")
def command() -> Command:
    """Runs the package's `shardsim` command, and checks its exit status."""

    def run(*words: object, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [sys.executable, "-m", "shardsim", *map(str, words)],
            capture_output=True,
            text=True,
            env=os.environ | variables,
            check=False,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def run_file(job: dict[str, Any], tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("run") / "run.h5"
    shardsim.run(job, output=path, trace=path.with_suffix(".json"))
    return path


@pytest.fixture(scope="session")
def sweep_file(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It has points that fit, points that fail, and invalid ones."""
    path = tmp_path_factory.mktemp("sweep") / "sweep.h5"
    shardsim.sweep(
        vary={
            "cluster.world_size": [2, 8, 16],
            "strategy.offload": [{}, {"optimizer": "cpu"}, {"optimizer": "tape"}],
        },
        model="llama-2-7b",
        cluster="L4-24GB",
        set={"strategy.framework": "deepspeed", "strategy.zero_stage": 3, "workload.seq_len": 512},
        output=path,
    )
    return path


@pytest.fixture(scope="session")
def plan_file(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("plan") / "plan.h5"
    shardsim.plan(
        {"model": MODEL, "workload": {"seq_len": 1024, "global_batch": 32}},
        tokens="1B",
        machines=["dgx-a100", "dgx-h100"],
        world_sizes=[8, 16],
        deadline="2h",
        output=path,
    )
    return path
