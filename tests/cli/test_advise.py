from __future__ import annotations

import json
import os
import shlex
from pathlib import Path

import pytest

CASES = [
    case
    for name in ("threads", "reports")
    for line in (Path(__file__).parents[2] / f"scenarios/cases/{name}.jsonl")
    .read_text()
    .splitlines()
    if (case := json.loads(line))["measured"].get("fits") is False
]
DDP_7B = {
    "model": "llama-2-7b",
    "cluster": "dgx-a100",
    "workload": {"seq_len": 2048, "micro_batch": 2},
}
SMALL = {
    "model": "llama-3.2-1b",
    "cluster": {"machine": "dgx-a100", "world_size": 2},
    "workload": {"seq_len": 1024, "grad_accum": 4, "checkpointing": "full"},
}


def flags(settings):
    return [
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]


def advise(shardsim, scenario, *arguments):
    return shardsim.json("advise", "-", *arguments, stdin=json.dumps(scenario))


def run(shardsim, scenario, *arguments):
    return shardsim.json("run", "-", *arguments, stdin=json.dumps(scenario))


def rank_of(suggestion):
    """After the first: moves to another framework last, then marginal ones, and else by speed."""
    if suggestion["changes_hardware"]:
        return False, False, suggestion["step_time_s"]
    moves = suggestion["set"].get("strategy.framework", "replicas") != "replicas" or any(
        change["rewrites_model"] for change in suggestion["changes"]
    )
    return moves, suggestion["verdict"] != "fits", suggestion["step_time_s"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_every_suggestion_for_a_reported_failure_fits(shardsim, case):
    job = run(shardsim, case["scenario"])
    suggestions = advise(shardsim, case["scenario"])
    assert suggestions or job["fits"]
    ranks = [rank_of(suggestion) for suggestion in suggestions]
    assert ranks[1:] == sorted(ranks[1:])
    if any(suggestion["verdict"] == "fits" for suggestion in suggestions) and not job["fits"]:
        assert suggestions[0]["verdict"] == "fits" or suggestions[0]["changes_hardware"]
    for suggestion in suggestions:
        changed = run(shardsim, case["scenario"], *flags(suggestion["set"]))
        assert changed["fits"], suggestion["set"]
        assert changed == {key: suggestion[key] for key in changed}
        if not suggestion["changes_hardware"]:
            assert changed["tokens_per_step"] == job["tokens_per_step"]
            assert changed["world_size"] == job["world_size"]
            assert all(change["framework_options"] for change in suggestion["changes"])


def test_the_printed_flags_are_those_of_the_json(shardsim):
    text = shardsim("advise", "-", stdin=json.dumps(DDP_7B)).stdout.replace("\\\n", "")
    printed = [shlex.split(line) for line in text.splitlines() if line.startswith("   --set")]
    suggestions = advise(shardsim, DDP_7B)
    assert len(printed) == len(suggestions) >= 3
    for words, suggestion in zip(printed, suggestions, strict=True):
        assert run(shardsim, DDP_7B, *words)["step_time_s"] == suggestion["step_time_s"]
    unhelpful = text[text.index("do not help") :]
    assert "micro-batches of 1: fails" in unhelpful
    assert "16 GPUs: fails" in unhelpful


def test_changes_of_precision_are_marked_and_others_are_not(shardsim):
    scenario = {**SMALL, "workload": {**SMALL["workload"], "precision": "fp32"}}
    suggestions = advise(shardsim, scenario)
    lossy = {"workload.precision", "workload.optimizer", "workload.quantize"}
    marks = [suggestion["alters_numerics"] for suggestion in suggestions]
    assert marks == [bool(lossy & set(suggestion["set"])) for suggestion in suggestions]
    assert set(marks) == {True, False}


def test_a_job_that_fits_gets_only_faster_ones(shardsim):
    job, suggestions = run(shardsim, SMALL), advise(shardsim, SMALL)
    assert job["verdict"] == "fits"
    assert any(s["set"].get("workload.checkpointing") == "none" for s in suggestions)
    for suggestion in suggestions:
        assert suggestion["step_time_s"] < job["step_time_s"]
        assert suggestion["tokens_per_step"] == job["tokens_per_step"]


def test_a_global_batch_is_kept_as_it_was_written(shardsim):
    scenario = {**SMALL, "workload": {"seq_len": 512, "global_batch": 12}}
    suggestions = advise(shardsim, scenario)
    assert any("workload.micro_batch" in suggestion["set"] for suggestion in suggestions)
    for suggestion in suggestions:
        assert "workload.grad_accum" not in suggestion["set"]
        assert suggestion["tokens_per_step"] == 12 * 512


def test_hardware_is_named_where_no_setting_helps(shardsim):
    scenario = {
        "model": "llama-2-13b",
        "cluster": {
            "gpu": "T4-16GB",
            "gpus_per_node": 1,
            "host_memory": "16 GiB",
            "nvme": {"capacity": "50 GiB"},
        },
        "workload": {"seq_len": 512, "precision": "fp16-mixed"},
    }
    suggestions = advise(shardsim, scenario)
    assert any("cluster.host_memory" in suggestion["set"] for suggestion in suggestions)
    for suggestion in suggestions:
        assert suggestion["changes_hardware"]
        assert run(shardsim, scenario, *flags(suggestion["set"]))["fits"]
    text = shardsim("advise", "-", stdin=json.dumps(scenario)).stdout
    assert "No setting was found" in text
    assert "of RAM" in text


def test_a_model_too_large_for_its_layout_gets_another(shardsim):
    scenario = {
        "model": {"base": "llama-2-70b", "num_hidden_layers": 24},
        "cluster": {"machine": "dgx-a100", "nodes": 1},
        "workload": {"seq_len": 2048, "global_batch": 8, "kernels": "fused"},
        "strategy": {"framework": "megatron", "tp": 2},
    }
    assert not run(shardsim, scenario)["fits"]
    keys = {key for suggestion in advise(shardsim, scenario) for key in suggestion["set"]}
    assert keys & {"strategy.tp", "strategy.pp"}


def test_a_new_parallel_axis_is_marked_and_never_crowds_out_the_rest(shardsim):
    suggestions = advise(shardsim, DDP_7B)
    axes = {"strategy.tp", "strategy.pp", "strategy.cp", "strategy.ep"}
    marks = [any(change["rewrites_model"] for change in s["changes"]) for s in suggestions]
    assert marks == [
        bool(axes & set(s["set"])) or s["set"].get("strategy.framework") == "megatron"
        for s in suggestions
    ]
    assert sum(marks) <= 1


def test_inference_that_fails_under_ddp_is_offered_replicas(shardsim):
    scenario = {
        "model": "llama-2-13b",
        "cluster": {"gpu": "A6000-48GB", "world_size": 2},
        "workload": {"mode": "eval", "seq_len": 64, "precision": "fp16"},
    }
    text = shardsim("advise", "-", stdin=json.dumps(scenario)).stdout
    assert "DDP's constructor" in text
    (offer,) = [
        s for s in advise(shardsim, scenario) if s["set"] == {"strategy.framework": "replicas"}
    ]
    sharded = run(shardsim, scenario, "--set", "strategy.framework=fsdp2")
    assert offer["step_time_s"] < sharded["step_time_s"] / 10


def test_training_is_never_offered_replicas(shardsim):
    frameworks = {s["set"].get("strategy.framework") for s in advise(shardsim, DDP_7B)}
    assert "fsdp2" in frameworks
    assert "replicas" not in frameworks


def test_suggestions_apply_over_an_imported_file(shardsim):
    config = {"train_batch_size": 64, "bf16": {"enabled": True}, "zero_optimization": {"stage": 1}}
    (shardsim.folder / "ds.json").write_text(json.dumps(config))
    job = ["--model", "llama-3.2-1b", "--cluster", "L4-24GB", "--deepspeed", "ds.json"]
    job += ["--set", "cluster.world_size=2", "--set", "workload.seq_len=1024"]
    suggestions = shardsim.json("advise", *job)
    assert suggestions
    for suggestion in suggestions:
        changed = shardsim.json("run", *job, *flags(suggestion["set"]))
        assert changed["fits"]
        assert changed["step_time_s"] == suggestion["step_time_s"]
        assert changed["tokens_per_step"] == 64 * 1024


def test_run_shows_three_suggestions_only_on_failure(shardsim):
    text = shardsim("run", "-", stdin=json.dumps(DDP_7B)).stdout
    assert [f"\n  {number}. " in text for number in (1, 2, 3, 4)] == [True, True, True, False]
    assert "advise" not in shardsim("run", "-", stdin=json.dumps(SMALL)).stdout


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_advice_is_the_same_on_one_core(shardsim):
    core = min(os.sched_getaffinity(0))
    alone = shardsim.json(
        "advise", "-", stdin=json.dumps(DDP_7B), preexec_fn=lambda: os.sched_setaffinity(0, {core})
    )
    assert alone == advise(shardsim, DDP_7B)


def test_advice_is_as_good_as_runs_and_joins_a_lower_precision_with_sharding(shardsim):
    workload = {"seq_len": 2048, "precision": "fp32"}
    scenario = {"model": "llama-2-7b", "cluster": "dgx-1", "workload": workload}
    known = {"strategy.framework": "fsdp2", "workload.checkpointing": "full"}
    plain = [
        suggestion
        for suggestion in advise(shardsim, scenario)
        if not any(change["rewrites_model"] for change in suggestion["changes"])
    ]
    for alters, more in ((False, {}), (True, {"workload.precision": "fp16-mixed"})):
        best = min(s["step_time_s"] for s in plain if s["alters_numerics"] == alters)
        assert best <= run(shardsim, scenario, *flags(known | more))["step_time_s"]


def test_frozen_weights_in_16_bits_are_offered_and_marked(shardsim):
    scenario = {
        "model": "llama-2-7b",
        "cluster": {"gpu": "RTX3090-24GB", "world_size": 1},
        "workload": {"seq_len": 1024, "lora": True},
    }
    suggestions = advise(shardsim, scenario)
    assert {"strategy.load_dtype": "bf16"} in [suggestion["set"] for suggestion in suggestions]
    for suggestion in suggestions:
        assert suggestion["alters_numerics"], suggestion["set"]  # fp32 weights exceed the GPU.


def test_generation_is_offered_plain_tensor_parallelism(shardsim):
    workload = {"mode": "generate", "new_tokens": 8, "precision": "bf16", "seq_len": 512}
    scenario = {"model": "llama-2-70b", "cluster": "dgx-a100", "workload": workload}
    known = {"strategy.framework": "deepspeed", "strategy.tp": 8, "workload.micro_batch": 8}
    best = min(s["step_time_s"] for s in advise(shardsim, scenario) if not s["alters_numerics"])
    assert best <= run(shardsim, scenario, *flags(known))["step_time_s"]
