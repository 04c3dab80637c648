from __future__ import annotations

import csv
import itertools
import json
import math

import h5py
import pytest

JOB = [
    *("--model", "llama-2-7b", "--set", "model.num_hidden_layers=8"),
    *("--set", "workload.seq_len=1024", "--global-batch", 16, "--tokens", "1B"),
]
MACHINES = ["--machines", "dgx-a100,L4-24GB", "--max-gpus", 4]
PRICES = "currency: EUR\nper_gpu_hour: {L4-24GB: 0.2}\nper_node_hour: {dgx-a100: 16}\n"


@pytest.fixture
def priced(shardsim):
    (shardsim.folder / "prices.yaml").write_text(PRICES)
    return [*JOB, *MACHINES, "--prices", "prices.yaml"]


def chosen(rows):
    (row,) = [row for row in rows if row["chosen"]]
    return row


def test_hours_costs_and_the_frontier(shardsim, priced):
    rows = shardsim.json("plan", *priced)
    for row in rows:
        assert row["verdict"] == "fits"
        assert row["tokens_per_step"] == 16 * 1024
        hours = math.ceil(1e9 / (16 * 1024)) * row["step_time_s"] / 3600
        rate = 16 if row["machine"] == "dgx-a100" else 0.2 * row["world_size"]
        assert (row["hours"], row["cost"]) == pytest.approx((hours, hours * rate))
        beaten = any(r["hours"] < row["hours"] and r["cost"] <= row["cost"] for r in rows)
        assert row["frontier"] == (not beaten)
        sizes = [r["world_size"] for r in rows if r["machine"] == row["machine"]]
        assert row["smallest"] == (row["world_size"] == min(sizes))
    assert {row["frontier"] for row in rows} == {True, False}
    assert chosen(rows)["cost"] == min(row["cost"] for row in rows)


def test_a_deadline_or_a_budget_decides_the_choice(shardsim):
    # Priced so that the fastest cluster is not the cheapest.
    (shardsim.folder / "prices.yaml").write_text("per_gpu_hour: {dgx-a100: 1, dgx-h100: 10}")
    plan = ["plan", *JOB, "--machines", "dgx-a100,dgx-h100", "--world-sizes", 1]
    plan += ["--prices", "prices.yaml"]
    slow, fast = shardsim.json(*plan)
    assert slow["chosen"]
    assert slow["cost"] < fast["cost"]
    for limit, machine in (
        (["--deadline", fast["hours"] * 1.001], "dgx-h100"),
        (["--budget", fast["cost"] * 0.999], "dgx-a100"),
        (["--budget", "100k"], "dgx-h100"),
    ):
        assert chosen(shardsim.json(*plan, *limit))["machine"] == machine
    late = shardsim(*plan, "--deadline", "1min", "--write-scenario", "best.yaml", status=1)
    assert "Nothing finishes" in late.stdout
    assert not (shardsim.folder / "best.yaml").exists()


def test_the_files_hold_the_choices(shardsim, priced):
    files = ["-o", "p.h5", "--csv", "p.csv", "--write-scenario", "best.yaml"]
    rows = shardsim.json("plan", *priced, *files, "--deadline", "100d")
    assert rows == shardsim.json("plan", *priced, "--deadline", "100d", "--jobs", 1)
    best = shardsim.json("run", "best.yaml")
    assert best == {key: chosen(rows)[key] for key in best}
    with h5py.File(shardsim.folder / "p.h5") as file:
        assert list(file["plan/cost"]) == [row["cost"] for row in rows]
        assert list(file["plan/host_peak_bytes"]) == [row["host_peak_bytes"] for row in rows]
        assert file["plan"].attrs["currency"] == "EUR"
        assert file["plan"].attrs["deadline_hours"] == 2400
    with (shardsim.folder / "p.csv").open() as file:
        assert [json.loads(row["set"]) for row in csv.DictReader(file)] == [r["set"] for r in rows]


def test_set_keys_are_not_searched(shardsim):
    kept = ["--set", "strategy.framework=fsdp1", "--set", "workload.checkpointing=full"]
    rows = shardsim.json("plan", *JOB, *MACHINES, *kept)
    assert rows
    for row in rows:
        assert row["settings"].startswith("FSDP1")
        assert "full checkpointing" in row["settings"]


def test_example_prices_are_said_to_be(shardsim):
    prices = shardsim.root / "docs/example-prices.yaml"
    done = shardsim("plan", *JOB, "--machines", "dgx-h100", "--max-gpus", 1, "--prices", prices)
    assert "examples" in done.stderr


def test_a_machine_that_never_fits_is_named(shardsim):
    machine = "{gpu: T4-16GB, host_memory: 1 GiB}"
    done = shardsim("plan", *JOB, "--machines", machine, "--max-gpus", 1, "-o", "p.h5")
    assert "T4-16GB with up to 1 GPUs: nothing fits" in done.stderr
    assert "Nothing fits" in done.stdout


@pytest.mark.parametrize(("what", "unit"), [("batch", 1), ("seq_len", 64)])
def test_the_largest_size_fits_and_the_next_does_not(shardsim, what, unit):
    job = ["--model", "llama-3.2-1b", "--cluster", "dgx-a100", "--set", "workload.seq_len=512"]
    found = shardsim.json("plan", *job, "--largest", what)

    def verdict(size):
        return shardsim.json("run", *job, "--set", f"{found['key']}={size}")["verdict"]

    assert verdict(found["largest"]) != "fails"
    assert verdict(found["largest"] + unit) == "fails"
    assert verdict(found["largest_safe"]) == "fits"
    assert verdict(found["largest_safe"] + unit) != "fits"


def test_learned_positions_limit_the_largest_length(shardsim):
    text = shardsim(
        "plan", "--model", "gpt2", "--cluster", "dgx-a100", "--largest", "seq_len"
    ).stdout
    assert "is 1,024" in text
    assert "refused" in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "gpt2", "--cluster", "dgx-a100", "--global-batch", 8], "--tokens"),
        (["--model", "gpt2", "--cluster", "dgx-a100", "--tokens", "1B"], "--global-batch"),
        (JOB, "--machines"),
        ([*JOB, "--machines", "dgx-a10"], "dgx-a100"),
        ([*JOB, *MACHINES, "--deadline", "soon"], "36h"),
        ([*JOB, *MACHINES, "--keep", "strategy.framwork"], "framework"),
        ([*JOB, *MACHINES, "--keep", "strategy.zero_stage"], "no value to keep"),
        ([*JOB, "--machines", "dgx-h100", "--prices", "prices.yaml"], "no price for 'dgx-h100'"),
        ([*JOB, "--largest", "batch"], "leave out --tokens"),
    ],
)
def test_bad_input_is_refused(shardsim, priced, arguments, message):
    assert message in shardsim("plan", *arguments, status=2).stderr


def test_time_and_cost_have_the_range_of_the_step(shardsim, priced):
    rows = shardsim.json("plan", *priced, "-o", "p.h5")
    with h5py.File(shardsim.folder / "p.h5") as file:
        assert file["plan/hours_high"].attrs["units"] == file["plan/hours"].attrs["units"]
        for figure, end in itertools.product(("hours", "cost"), ("low", "high")):
            expected = [r[figure] * r[f"step_time_{end}_s"] / r["step_time_s"] for r in rows]
            assert list(file[f"plan/{figure}_{end}"]) == pytest.approx(expected)
    best = chosen(rows)
    for hours, misses in ((best["hours"], True), (best["hours_high"], False)):
        text = " ".join(shardsim("plan", *priced, "--deadline", hours * 1.001).stdout.split())
        assert "Likely" in text
        assert ("The high end misses the deadline." in text) == misses


def test_faster_marginal_settings_are_mentioned(shardsim):
    # The job is bound by launches, so one micro-batch is much faster than two.
    job = ["--model", "gpt2", "--set", "workload.seq_len=256", "--set", "workload.optimizer=sgd"]
    job += ["--set", "strategy.framework=single", "--set", "workload.checkpointing=none"]
    whole = ["--cluster", "{gpu: A100-SXM-80GB, world_size: 1}", "--set", "workload.micro_batch=8"]
    peak = shardsim.json("run", *job, *whole)
    job += ["--global-batch", 8, "--tokens", "1B", "--world-sizes", 1]
    for room, mentioned in ((1.02, True), (2, False)):
        memory = int(room * peak["peak_device_bytes"])
        machine = f"{{gpu: {{base: A100-SXM-80GB, memory: {memory}}}}}"
        done = shardsim("plan", *job, "--machines", machine)
        assert ("marginal settings would take" in done.stderr) == mentioned


def test_a_batch_that_nothing_divides_is_not_blamed_on_memory(shardsim):
    text = shardsim("plan", *JOB, *MACHINES, "--set", "workload.micro_batch=5").stdout
    assert "--global-batch" in text
    assert "--max-gpus" not in text


def test_the_largest_batch_comes_with_its_global_batch(shardsim):
    job = ["plan", "--model", "gpt2", "--cluster", "dgx-a100", "--largest", "batch"]
    job += ["--set", "workload.global_batch=24"]
    found = shardsim.json(*job)
    assert found["global_batch"] == found["largest"] * 24
    assert f"a global batch of {found['global_batch']:,}," in shardsim(*job).stdout


def test_failures_cost_what_young_and_daly_say(shardsim):
    plan = ["plan", *JOB[:-1], "100B", "--machines", "dgx-a100", "--world-sizes", 8]
    (plain,) = shardsim.json(*plan)
    assert plain["goodput"] is None
    failures = "cluster.failures={gpu_mtbf: 80 h, restart: 5 min, storage_rate: 1 GB/s}"
    (row,) = shardsim.json(*plan, "--set", failures)
    save, mtbf = 12 * row["parameters"] / 1e9, 10 * 3600
    interval = math.sqrt(2 * save * mtbf)
    assert row["checkpoint_interval_s"] == pytest.approx(interval, rel=0.1)
    goodput = (1 - (300 + save + interval / 2) / mtbf) / (1 + save / interval)
    assert row["goodput"] == pytest.approx(goodput, abs=0.005)
    assert row["hours"] == pytest.approx(plain["hours"] / row["goodput"])
    for deadline, chance in (("hours_low", 0.1), ("hours", 0.5), ("hours_high", 0.9)):
        (timed,) = shardsim.json(*plan, "--set", failures, "--deadline", row[deadline])
        assert timed["deadline_probability"] == pytest.approx(chance, abs=0.04)
    assert "Save a checkpoint every" in shardsim(*plan, "--set", failures).stdout
    bare = shardsim(*plan, "--set", "cluster.failures.gpu_mtbf=50000", status=2)
    assert "with its unit" in bare.stderr


def test_a_global_batch_may_be_missed_within_the_tolerance(shardsim):
    plan = ["plan", *JOB[:6], "--global-batch", 1024, "--tokens", "1B", "--machines", "dgx-a100"]
    plan += ["--world-sizes", "64,72,80,96", "--set", "strategy.framework=fsdp2"]
    rows = shardsim.json(*plan)
    assert [row["global_batch"] for row in rows] == [1024, 1008, 1040, 1056]
    assert all(row["tokens_per_step"] == row["global_batch"] * 1024 for row in rows)
    assert [row["world_size"] for row in shardsim.json(*plan, "--batch-tolerance", 0)] == [64]


def test_kernels_are_fused_unless_they_are_fixed(shardsim):
    plan = ["plan", *JOB, "--machines", "dgx-a100", "--world-sizes", 2]
    (fused,) = shardsim.json(*plan)
    assert fused["set"]["workload.kernels"] == "fused"
    assert "Assumed: fused kernels" in shardsim(*plan).stdout
    for fixed in (["--set", "workload.kernels=eager"], ["--keep", "workload.kernels"]):
        (eager,) = shardsim.json(*plan, *fixed)
        assert "workload.kernels" not in eager["set"]
        assert eager["hours"] > fused["hours"]


def test_clusters_that_take_years_are_left_out(shardsim):
    plan = ["plan", *JOB[:-1], "2T", "--machines", "dgx-a100", "--max-gpus", 8]
    every = shardsim.json(*plan, "--all")
    longest = max(365 * 24, 4 * min(row["hours"] for row in every))
    listed = [row["hours"] for row in shardsim.json(*plan)]
    assert listed == [row["hours"] for row in every if row["hours"] <= longest]
    assert len(listed) < len(every)
    assert "are left out" in shardsim(*plan).stderr


def test_the_largest_model_grows_with_adapters_quantisation_and_offload(shardsim):
    own = [
        "--cluster=RTX4090-24GB",
        "--set=cluster.world_size=1",
        "--set=cluster.host_memory=96GiB",
    ]
    found = shardsim.json("plan", *own, "--largest", "model")
    size = {(row["tuning"], row["offload"]): row["summary"]["parameters"] for row in found["rows"]}
    assert size["full", False] < size["lora", False] < size["qlora", False]
    assert size["full", False] < size["full", True] < size["lora", True]
    # 16 bytes for each parameter in training, and 2 for a frozen one.
    assert 0.3 < 16 * size["full", False] / 24e9 < 1
    assert 0.6 < 2 * size["lora", False] / 24e9 < 1
    assert found["largest"] == found["rows"][0]["model"]
    for row in found["rows"]:
        flags = [f"--set={key}={json.dumps(value)}" for key, value in row["set"].items()]
        again = shardsim.json("run", *own, *flags)
        assert (again["verdict"], again["step_time_s"]) == ("fits", row["summary"]["step_time_s"])


def test_no_size_is_slower_than_with_the_layout_of_another(shardsim):
    job = ["--model=Qwen/Qwen3-32B", "--set=workload.seq_len=4096"]
    search = [
        "--global-batch=1024",
        "--tokens=200B",
        "--machines=dgx-h100",
        "--world-sizes=64,128,512",
    ]
    own, *others = shardsim.json("plan", *job, *search, "--marginal")
    for other in others:
        settings = other["set"] | {"cluster.world_size": 64}
        found = shardsim.json(
            "run", *job, *(f"--set={key}={json.dumps(value)}" for key, value in settings.items())
        )
        assert not found["fits"] or own["step_time_s"] <= 1.005 * found["step_time_s"]


def test_the_pruned_search_finds_the_best_of_a_realistic_space(shardsim):
    plan = ["plan", "--model=llama-2-13b", "--set=workload.seq_len=4096", "--global-batch=64"]
    plan += ["--tokens=10B", "--machines=aws-p4d", "--world-sizes=32"]
    (pruned,), (whole,) = shardsim.json(*plan), shardsim.json(*plan, "--exhaustive")
    assert pruned["hours"] == pytest.approx(whole["hours"], rel=0.005)


def test_the_largest_model_for_a_recipe_is_found_under_every_framework(shardsim):
    recipe = shardsim.root / "scenarios/recipes/axolotl.yml"
    ask = ["plan", recipe, "--cluster=L4-24GB", "--largest=model"]
    assert "lora with offload is refused" in shardsim(*ask).stderr  # Its optimizer is 8-bit.
    found = shardsim.json(*ask, "--set=workload.optimizer=adamw")
    assert all(row["model"] for row in found["rows"])
    assert found["largest"] == found["rows"][2]["model"]


def test_a_run_that_failures_never_let_finish_is_not_blamed_on_memory(shardsim):
    failures = "--set=cluster.failures={gpu_mtbf: 1 min, restart: 9 days}"
    assert "Failures come too often" in shardsim("plan", *JOB, *MACHINES, failures).stdout
