"""Outputs that cannot be made, or that would replace an input or one another."""

from __future__ import annotations

import shlex
import subprocess
import sys

import pytest

FILES = {
    "job.yaml": "model: net\ncluster: node.yaml\ndeepspeed: ds.json\n",
    "net/config.json": '{"model_type": "gpt2", "n_layer": 2}',
    "other.json": '{"model_type": "gpt2", "n_layer": 1}',
    "node.yaml": "machine: dgx-a100\nworld_size: 2\n",
    "ds.json": '{"zero_optimization": {"stage": 2}}',
    "prices.yaml": "per_gpu_hour: {dgx-a100: 1}\n",
    "t.csv": "op,bytes,time_us\nupload,268435456,21500\n",
}
PLAN = "plan job.yaml --tokens 1B --global-batch 2 --max-gpus 1"


@pytest.fixture
def folder(shardsim):
    (shardsim.folder / "net").mkdir()
    for name, text in FILES.items():
        (shardsim.folder / name).write_text(text)
    (shardsim.folder / "link.yaml").symlink_to("job.yaml")
    return shardsim.folder


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run job.yaml -o job.yaml", "--output would replace the input 'job.yaml'"),
        ("run job.yaml --trace link.yaml", "--trace would replace the input 'job.yaml'"),
        ("run job.yaml -o net/config.json", "would replace"),
        ("run job.yaml -o ./node.yaml", "would replace"),
        ("run job.yaml --trace ds.json", "would replace"),
        ("run job.yaml -o o.h5 --trace ./o.h5", "--output and --trace both name"),
        ("sweep job.yaml --vary workload.seq_len=8 --csv job.yaml", "would replace"),
        ("sweep job.yaml --vary model=net,other.json --csv other.json", "would replace"),
        ("sweep job.yaml --vary workload.seq_len=8 --csv -", "/dev/stdout"),
        (f"{PLAN} --prices prices.yaml --csv prices.yaml", "would replace"),
        (f"{PLAN} --write-scenario job.yaml", "would replace"),
        ("calibrate --cluster dgx-a100 --timings t.csv -o t.csv", "would replace"),
    ],
)
def test_nothing_is_lost(shardsim, folder, command, message):
    before = set(folder.iterdir())
    assert message in shardsim(*command.split(), status=2).stderr
    assert set(folder.iterdir()) == before
    assert {name: (folder / name).read_text() for name in FILES} == FILES


def test_standard_output_is_added_to_and_not_replaced(shardsim, folder):
    log = folder / "log.txt"
    log.write_text("earlier\n")
    with log.open("a") as output:
        arguments = ["sweep", "job.yaml", "--vary", "workload.seq_len=8", "--csv", "/dev/stdout"]
        subprocess.run([shardsim.path, *arguments], stdout=output, cwd=folder, check=True)
    assert log.read_text().startswith("earlier\n")
    assert "workload.seq_len," in log.read_text()


def test_a_file_on_standard_input_is_not_replaced(shardsim, folder):
    with (folder / "job.yaml").open() as job:
        command = [shardsim.path, "run", "-", "-o", "job.yaml"]
        done = subprocess.run(command, stdin=job, cwd=folder, capture_output=True, check=False)
    assert (done.returncode, b"would replace" in done.stderr) == (2, True)


def test_earlier_results_devices_and_a_calibration_may_be_replaced(shardsim, folder):
    for _ in range(2):
        shardsim("run", "job.yaml", "-o", "o.h5", "--trace", "dgx-a100")
    shardsim("run", "job.yaml", "-o", "/dev/null", "--trace", "/dev/null")
    for start in ("node.yaml", "mine.yaml"):
        shardsim("calibrate", "--cluster", start, "--timings", "t.csv", "-o", "mine.yaml")
    assert "pcie_efficiency" in (folder / "mine.yaml").read_text()


def test_pictures_without_their_packages_name_a_remedy(shardsim):
    python = shardsim.folder / "bare-python"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -I -S "$@"\n')
    python.chmod(0o755)
    environment = {**shardsim.environment, "SHARDSIM_PYTHON": str(python)}
    error = shardsim("report", "x.h5", "-o", "x.html", status=1, env=environment).stderr
    assert error.startswith("error: pictures need the Python package vl_convert")
    assert "pip install" in error
