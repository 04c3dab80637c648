"""The memory that a job needs, as against the cache that nvidia-smi also shows."""

from __future__ import annotations

import json
import re

import pytest

ZERO3 = [
    *("--model=llama-2-13b", "--cluster=aws-p4d", "--set=strategy=deepspeed_stage_3"),
    "--set=workload={micro_batch: 2, seq_len: 4096, checkpointing: full}",
]
SMALL = ["--model=llama-3.2-1b", "--cluster=dgx-a100"]


@pytest.mark.parametrize(
    "job",
    [
        [*ZERO3, "--set=cluster.world_size=64"],
        [*SMALL, "--set=workload.seq_len=4096"],
        [*SMALL, "--set=strategy.framework=fsdp1", "--set=workload.checkpointing=full"],
        [
            *SMALL,
            "--set=strategy={framework: megatron, tp: 2, pp: 2}",
            "--set=workload.grad_accum=4",
        ],
        [*SMALL, "--set=allocator.expandable_segments=true", "--set=workload.lora=true"],
    ],
)
def test_a_job_runs_in_a_little_more_than_it_needs_and_not_in_less(shardsim, job):
    found = shardsim.json("run", *job)
    assert found["needed_bytes"] <= found["required_bytes"] <= found["peak_device_bytes"]
    assert found["spare_bytes"] == found["capacity_bytes"] - found["required_bytes"]
    outside = found["needed_bytes"] - found["peak_allocated_bytes"]
    for factor, fits in ((1.05, True), (0.9, False)):
        share = (factor * found["required_bytes"] - outside) / found["capacity_bytes"]
        limited = shardsim.json("run", *job, f"--set=allocator.per_process_memory_fraction={share}")
        assert limited["fits"] == fits


def test_cache_does_not_make_a_job_marginal(shardsim):
    sweep = ["sweep", shardsim.root / "scenarios/world-size-and-offload.yaml"]
    report = shardsim(*sweep).stdout
    assert "16 GPUs with strategy.offload={}\n" in report
    assert len(re.findall(r"\d+ GPUs? with strategy.offload", report)) == 4
    found = shardsim.json("run", sweep[1], "--set=cluster.world_size=32")
    assert found["verdict"] == "fits"
    assert found["headroom_bytes"] < found["spare_bytes"] / 2
    report = shardsim("run", sweep[1], "--set=cluster.world_size=32").stdout
    assert f"A GPU needs {found['required_bytes'] / 2**30:.2f} GiB" in report
    assert f"nvidia-smi would show {found['peak_device_bytes'] / 2**30:.2f} GiB" in report


def test_the_verdict_follows_a_probability_that_falls_as_the_gpu_fills(shardsim):
    lines = shardsim("sweep", *SMALL, "--vary=workload.seq_len=4096..24576:512", "--json").stdout
    rows = [json.loads(line) for line in lines.splitlines()]
    chances = [row["fit_probability"] for row in rows]
    assert chances[0] > 0.999
    assert chances[-1] < 0.05
    assert {row["verdict"] for row in rows} == {"fits", "marginal", "fails"}
    for row in rows:
        chance = row["fit_probability"]
        assert row["verdict"] == (
            "fits" if chance >= 0.9 else "marginal" if chance > 0.5 else "fails"
        )
