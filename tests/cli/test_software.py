"""The software section, the loop's keys and the host."""

import json

import pytest

GIB = 2**30
LLAMA_7B = 6_738_415_616


def run(shardsim, *settings, model="llama-2-7b", cluster="dgx-h100", flags=()):
    sets = [f"--set={setting}" for setting in settings]
    return shardsim.json("run", "--model", model, "--cluster", cluster, *sets, *flags)


def small(shardsim, *settings, flags=()):
    return run(shardsim, *settings, model="llama-3.2-1b", flags=flags)


@pytest.mark.parametrize("text", ["software: {torch: 2.10}", '{"software": {"torch": 2.10}}'])
def test_an_unquoted_version_keeps_its_zero(shardsim, text):
    found = shardsim.json("run", "-", "--model=gpt2", "--cluster=dgx-h100", stdin=text)
    assert found["software"]["torch"] == "2.10"


def test_a_sweep_varies_versions(shardsim):
    job = ["--model=llama-3.2-1b", "--cluster=dgx-h100", "--set=strategy=fsdp2", "--json"]
    lines = shardsim("sweep", *job, "--vary=software.torch=2.10,2.15").stdout.splitlines()
    old, new = map(json.loads, lines)
    assert old["point"] == {"software.torch": "2.10"}
    reduced = [row["transfers"]["reduce_scatter"]["bytes"] for row in (old, new)]
    assert reduced == [2 * old["parameters"], 4 * old["parameters"]]


def test_old_releases_have_a_larger_context_and_slower_attention(shardsim):
    job = ["workload.seq_len=32768", "workload.checkpointing=full", "cluster.world_size=1"]
    runs = [small(shardsim, *job, f"software.torch={v}") for v in ("1.12", "2.1", "2.9", "2.10")]
    contexts = [found["memory_bytes"]["context"] for found in runs]
    assert contexts[0] - contexts[1] == 820 * 2**20
    assert contexts[1] == contexts[3]
    first, second, cudnn = (found["step_time_s"] for found in runs[1:])
    assert first > 1.3 * second > 1.3 * 1.2 * cudnn


def test_old_bitsandbytes_keeps_the_input_of_each_matmul(shardsim):
    job = ["workload={quantize: nf4, lora: {targets: [q_proj]}, precision: bf16, seq_len: 1024}"]
    old, new = (run(shardsim, *job, f"software.torch={v}")["activation_bytes"] for v in (2.3, 2.4))
    # Attention keeps its output anyway, and the first layer's input has no gradient.
    inputs = 31 * 4096 + 32 * (4096 + 11008)
    assert old - new == pytest.approx(2 * 1024 * inputs, rel=0.01)


def test_naming_the_trainer_narrows_the_range_of_step_times(shardsim):
    def width(*settings):
        found = small(shardsim, "strategy=fsdp2", *settings)
        return found["step_time_high_s"] / found["step_time_low_s"]

    assert width("software.trainer=torchtitan") < 0.9 * width()


def test_a_date_gives_that_months_releases_to_the_libraries_not_named(shardsim):
    found = small(shardsim, "software.date=2024-11", "software.peft=0.9.0")["software"]
    assert (found["torch"], found["transformers"], found["peft"]) == ("2.5.1", "4.46.3", "0.9.0")


def test_a_newer_release_warns_and_the_report_names_what_it_assumed(shardsim):
    assert "is newer than" in small(shardsim, "software.torch=9.1")["warnings"][0]
    job = ["--model=gpt2", "--cluster=dgx-h100", "--set=software.torch=2.7.0a0+cu126"]
    done = shardsim("run", *job)
    assert "torch 2.7.0a0+cu126, transformers" in done.stdout
    assert "(assumed)" in done.stdout
    assert done.stderr == ""


@pytest.mark.parametrize("setting", ["torch=latest", "date=11/2024", "trainer=keras"])
def test_a_bad_value_is_refused_by_name(shardsim, setting):
    done = shardsim("run", "--model=gpt2", f"--set=software.{setting}", status=2)
    assert "software." + setting.partition("=")[0] in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "torchvision==0.19.1\ntorch==2.4.1+cu121\ntransformers[torch] == 4.46.0 ; python_version>'3'",
        "Package  Version\n-------  -------\ntorch    2.4.1+cu121\ntransformers   4.46.0  /src",
        "PyTorch version: 2.4.1+cu121\n[pip3] torch==2.4.1\n- `transformers` version: 4.46.0",
    ],
)
def test_requirements_give_the_versions(shardsim, text):
    (shardsim.folder / "packages.txt").write_text(text)
    found = small(shardsim, flags=["--requirements=packages.txt"])
    assert found["software"]["torch"] == "2.4.1+cu121"
    assert found["software"]["transformers"] == "4.46.0"
    assert found["warnings"] == []


def test_an_unpinned_requirement_warns_and_a_wrong_file_is_refused(shardsim):
    (shardsim.folder / "loose.txt").write_text("numpy\ntorch>=2.1")
    assert (
        "loose.txt:2: torch" in small(shardsim, flags=["--requirements=loose.txt"])["warnings"][0]
    )
    (shardsim.folder / "other.txt").write_text("numpy==2.0")
    assert (
        "names none" in shardsim("run", "--model=gpt2", "--requirements=other.txt", status=2).stderr
    )


def test_a_loop_that_keeps_its_outputs_holds_the_logits(shardsim):
    job = ["workload.seq_len=8192", "cluster.world_size=1"]
    peaks = [
        small(shardsim, *job, f"workload.keep_outputs={keeps}")["peak_tensor_bytes"]
        for keeps in (False, True)
    ]
    assert peaks[1] - peaks[0] == 8192 * 128256 * 2


def test_lora_with_bf16_is_imported_under_autocast(shardsim):
    launch = ["--launch", "python sft.py --use_peft --lora_r 64 --dtype bfloat16 --bf16"]
    shown = shardsim.json("show", "--model=llama-3.2-1b", "--cluster=dgx-h100", *launch)
    assert (shown["workload"]["precision"], shown["workload"]["autocast"]) == ("bf16", "bf16")
    without = small(shardsim, "workload.autocast=none", flags=launch)
    assert small(shardsim, flags=launch)["step_time_s"] < without["step_time_s"]


def test_only_a_conversion_makes_loaded_weights_private(shardsim):
    job = ["strategy.framework=fsdp2", "strategy.init=full", "strategy.checkpoint_dtype=bf16"]
    mapped = run(shardsim, *job, "workload.precision=bf16")
    assert mapped["host_tensor_bytes"] == 0
    assert mapped["host_cache_bytes"] > 2 * LLAMA_7B
    assert 0 < mapped["host_peak_bytes"] < 8 * GIB
    assert run(shardsim, *job)["host_tensor_bytes"] == 8 * 4 * LLAMA_7B


def test_zero2_offload_clones_the_whole_model_on_one_gpu(shardsim):
    job = ["strategy=deepspeed_stage_2_offload", "cluster.world_size=1", "workload.seq_len=512"]
    job.append("workload.checkpointing=full")
    assert run(shardsim, *job, cluster="RTX4090-24GB")["oom"]["phase"] == "init"
    assert run(shardsim, *job, cluster="dgx-h100")["peak_allocated_bytes"] >= 4 * LLAMA_7B


def test_torchrun_gives_one_thread_and_advice_lifts_it(shardsim):
    def job(launch):
        config = '{"zero_optimization": {"stage": 2, "offload_optimizer": {"device": "cpu"}}}'
        return [
            "--model=llama-3.2-3b",
            "--cluster=A6000-48GB",
            "--deepspeed",
            config,
            "--launch",
            launch,
        ]

    command = "torchrun --nproc_per_node 2 train.py --bf16 --per_device_train_batch_size 1"
    assert shardsim.json("show", *job(command))["cluster"]["threads_per_rank"] == 1
    one, many = (
        shardsim.json("run", *job(prefix + command)) for prefix in ("", "OMP_NUM_THREADS=16 ")
    )
    alone, together = (
        next(part["time_s"] for part in run["critical_path"] if part["part"] == "cpu_optimizer")
        for run in (one, many)
    )
    # A core at 20 GB/s clips (8 B), updates (28 B) and casts (6 B) a rank's half of the weights.
    assert alone == pytest.approx(one["parameters"] / 2 * 42 / 20e9, rel=0.01)
    assert alone > 4 * together
    assert one["step_time_s"] - many["step_time_s"] == pytest.approx(alone - together, rel=0.01)
    assert "The CPU optimizer has 1 of" in shardsim("run", *job(command)).stdout
    assert any(
        "cluster.threads_per_rank" in way["set"] for way in shardsim.json("advise", *job(command))
    )


def test_a_processor_sets_the_cores_of_each_socket(shardsim):
    name = "--set=cluster.cpu=AMD EPYC 9654 96-Core Processor"
    assert (
        shardsim.json("show", "--model=gpt2", "--cluster=dgx-h100", name)["cluster"]["cpu_cores"]
        == 192
    )
    refused = shardsim(
        "show", "--model=gpt2", "--cluster=dgx-h100", "--set=cluster.cpu=Z80", status=2
    )
    assert "EPYC 9654" in refused.stderr
