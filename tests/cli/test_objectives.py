"""Preference tuning, RL and real lengths, as a user meets them."""

import json
import re

import pytest

JOB = {
    "model": "qwen2.5-7b",
    "cluster": "dgx-h100",
    "software": {"trainer": "trl"},
    "workload": {"seq_len": 2048, "checkpointing": "full", "objective": "grpo"},
    "strategy": {"framework": "deepspeed", "zero_stage": 3},
}


def suggested(shardsim, *settings):
    flags = [f"--set=workload.{setting}" for setting in settings]
    advice = shardsim.json("advise", "-", *flags, stdin=json.dumps(JOB))
    assert all(suggestion["fits"] for suggestion in advice)
    return {key for suggestion in advice for key in suggestion["set"]}


def test_advice_knows_vllms_share_and_sleep(shardsim):
    keys = suggested(
        shardsim, "rollout={engine: vllm, prompt_len: 512, gpu_memory_utilization: 0.8}"
    )
    assert "workload.rollout.gpu_memory_utilization" in keys
    awake = "rollout={engine: vllm, prompt_len: 512, gpu_memory_utilization: 0.72}"
    assert "workload.rollout.sleep" in suggested(shardsim, awake)


def test_advice_precomputes_a_reference_that_does_not_fit(shardsim):
    job = {
        "model": "llama-3.1-8b",
        "cluster": {"machine": "dgx-h100", "world_size": 1},
        "workload": {"objective": "dpo", "precision": "bf16", "optimizer_impl": "fused",
                     "checkpointing": "full", "loss": "fused_linear", "seq_len": 8192},
    }  # fmt: skip
    advice = shardsim.json("advise", "-", stdin=json.dumps(job))
    assert {"workload.reference": "none"} in [suggestion["set"] for suggestion in advice]


def test_advice_packs_short_samples_and_lowers_a_distant_cap(shardsim):
    short = ["objective=sft", "micro_batch=4"]
    assert "workload.packing" in suggested(shardsim, *short, "seq_len={median: 200, max: 4096}")
    assert "workload.seq_len.max" in suggested(
        shardsim, "objective=sft", "seq_len={median: 200, max: 400000}"
    )


def test_sweep_and_plan_take_an_objective(shardsim):
    job = json.dumps(JOB | {"workload": JOB["workload"] | {"objective": "dpo", "global_batch": 16}})
    done = shardsim("sweep", "-", "--vary", "workload.reference=copy,none", "--json", stdin=job)
    copied, precomputed = map(json.loads, done.stdout.splitlines())
    assert copied["step_time_s"] > precomputed["step_time_s"]
    flags = ("--tokens", "1e8", "--machines", "dgx-h100", "--max-gpus", 8)
    assert "dgx-h100" in shardsim("plan", "-", *flags, stdin=job).stdout


@pytest.mark.parametrize(
    "text",
    [
        "100\n300\n2000\n",
        "[100, 300, 2000]",
        "\ufefflength\r\n300\r\n\r\n100\r\n2000",
        "100;300;2000 # tokens",
    ],
)
def test_a_file_of_lengths_is_its_list(shardsim, text):
    def run(lengths):
        setting = f"workload.seq_len={{lengths: {lengths}, max: 1024}}"
        return shardsim.json("run", "--model=gpt2", "--cluster=L4-24GB", "--set", setting)

    (shardsim.folder / "lengths.txt").write_text(text, encoding="utf-8")
    assert run("lengths.txt") == run("[100, 300, 2000]")


def test_a_bad_length_is_refused_with_its_line(shardsim):
    (shardsim.folder / "lengths.txt").write_text("100\nmany\n")
    flags = ("--model=gpt2", "--cluster=L4-24GB", "--set=workload.seq_len={lengths: lengths.txt}")
    assert "lengths.txt:2" in shardsim("run", *flags, status=2).stderr


def test_trls_trainers_are_followed_as_closely_as_published(shardsim):
    page = (shardsim.root / "docs/objectives.md").read_text(encoding="utf-8")
    checks = shardsim.json("validate", shardsim.root / "scenarios/cases/objectives.jsonl")["checks"]
    errors = [abs(check["error"]) for check in checks if check["metric"] == "peak_tensor_bytes"]
    close, count, largest = map(
        int, re.search(r"for (\d+) of (\d+), and within (\d+)%", page).groups()
    )
    assert len(errors) == count
    assert sum(error <= 0.05 for error in errors) >= close
    assert max(errors) <= largest / 100


def test_an_output_does_not_replace_the_lengths_or_the_teacher(shardsim):
    inputs = {
        "lengths.txt": ("token count\n100\n200\n", ["workload.seq_len={lengths: lengths.txt}"]),
        "teacher.json": (
            '{"model_type": "gpt2", "n_layer": 2}',
            ["workload.objective=distill", "workload.teacher=teacher.json"],
        ),
    }
    for name, (text, settings) in inputs.items():
        (shardsim.folder / name).write_text(text)
        job = ["run", "--model=gpt2", "--cluster=L4-24GB", *(f"--set={s}" for s in settings)]
        assert shardsim.json(*job)["fits"]
        assert name in shardsim(*job, "-o", name, status=2).stderr
        assert (shardsim.folder / name).read_text() == text


def test_a_sweep_is_not_resumed_over_other_lengths(shardsim):
    lengths = shardsim.folder / "lengths.txt"
    lengths.write_text("100\n")
    sweep = ["sweep", "--model=gpt2", "--cluster=L4-24GB", "--vary=workload.micro_batch=1,2"]
    sweep += ["--set=workload.seq_len.lengths=lengths.txt", "--csv=rows.csv"]
    shardsim(*sweep, "-o", "/dev/full", status=1)
    lengths.write_text("1000\n")
    assert "cannot resume" in shardsim(*sweep, "--resume", status=2).stderr
