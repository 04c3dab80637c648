"""Odd jobs, odd names, interruptions, and limits on shardsim's own process."""

from __future__ import annotations

import json
import os
import pty
import resource
import signal
import subprocess
import sys

import pytest

GPT2 = ["--model=gpt2", "--cluster=L4-24GB"]
LONG = ["--model=llama-2-70b", "--cluster=dgx-h100", "--set=cluster.nodes=4"]
LONG += ["--set=strategy={framework: megatron, tp: 4, pp: 8}"]


def limited(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


@pytest.mark.parametrize(
    ("cluster", "workload", "dtype"),
    [
        ("dgx-a100", "{precision: fp32, lora: true, quantize: int8}", "fp16"),
        ("dgx-2", "{precision: fp8-mixed, kernels: fused}", "fp16"),
        ("dgx-a100", "{precision: fp32}", "fp32"),
        ("dgx-h100", "{precision: fp8-mixed}", "bf16"),
    ],
)
def test_mfu_is_against_a_stated_peak(shardsim, cluster, workload, dtype):
    model = "--model={base: llama-2-7b, num_hidden_layers: 2}"
    job = ["run", model, "--cluster", cluster, f"--set=workload={workload}"]
    found = shardsim.json(*job)
    assert 0.05 < found["mfu"] < 1
    assert found["mfu_dtype"] == dtype
    assert f"of the {dtype} peak" in shardsim(*job).stdout


@pytest.mark.parametrize(
    "command",
    ["run", "advise", "show", "show --layers", "show --program", "sweep --vary=workload.micro_batch=1,2",
     "plan --tokens=1M --global-batch=1 --max-gpus=1", "plan --largest=batch", "plan --largest=model"],
)  # fmt: skip
def test_names_and_warnings_cannot_steer_the_terminal(shardsim, command):
    text = "a\x1b[32m\x9b1m\r\nFITS: forged"
    layers = [{"name": text, "type": "linear", "features": 4}]
    job = {
        "model": {"name": text, "input": {"shape": [8]}, "layers": layers},
        "cluster": {"gpu": {"name": text, "base": "T4-16GB"}, "world_size": 1},
        "warnings": [text],
    }
    done = shardsim(*command.split(), "-", stdin=json.dumps(job))
    assert "forged" in done.stdout + done.stderr
    for sign in ("\x1b", "\x9b", "\nFITS: forged"):
        assert sign not in done.stdout + done.stderr


def test_a_limit_on_file_size_is_an_error_and_leaves_nothing(shardsim):
    done = shardsim("run", *GPT2, "-o", "a.h5", status=1, **limited(resource.RLIMIT_FSIZE, 1000))
    assert "cannot write 'a.h5'" in done.stderr
    assert not list(shardsim.folder.iterdir())


def test_ctrl_c_leaves_no_temporary_file(shardsim):
    command = [shardsim.path, "run", *LONG, "--set=workload.grad_accum=128", "--trace", "t.json"]
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen(command, cwd=shardsim.folder, **default) as running:
        while not list(shardsim.folder.iterdir()) and running.poll() is None:
            pass
        running.send_signal(signal.SIGINT)
    assert running.returncode == -signal.SIGINT
    assert not list(shardsim.folder.iterdir())


def test_running_out_of_our_own_memory_is_explained(shardsim):
    job = [*LONG, "--set=workload.grad_accum=1024", "-o", "a.h5"]
    done = shardsim("run", *job, status=1, **limited(resource.RLIMIT_AS, 200 * 2**20))
    assert "shardsim itself ran out of memory" in done.stderr


@pytest.mark.parametrize("command", ["run", "advise"])
def test_long_work_shows_that_it_goes_on(shardsim, command):
    ours, theirs = pty.openpty()
    words = [shardsim.path, command, *LONG, "--set=workload.grad_accum=65536"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=theirs) as running:
        os.close(theirs)
        shown = os.read(ours, 100)
        running.kill()
    os.close(ours)
    assert b"1 s so far" in shown


def test_plot_says_what_to_do_under_a_limit_on_addresses(shardsim):
    shardsim("run", *GPT2, "-o", "a.h5")
    limit = limited(resource.RLIMIT_AS, 4 * 2**30)
    done = shardsim("plot", "a.h5", "-o", "new", status=None, **limit)
    drew = (shardsim.folder / "new/memory.png").exists()
    assert (done.returncode, "ulimit -v" in done.stderr) == ((0, False) if drew else (1, True))
    shardsim("report", "a.h5", "-o", "a.html", **limit)


@pytest.mark.parametrize("text", [b'"step_time_s":0.', b"micro_batch: 1"])
def test_a_changed_byte_in_a_text_of_a_result_is_noticed(shardsim, text):
    shardsim("run", *GPT2, "-o", "a.h5")
    image = (shardsim.folder / "a.h5").read_bytes()
    assert text in image
    (shardsim.folder / "a.h5").write_bytes(image.replace(text, text[:-1] + b"7"))
    assert "checksum" in shardsim("report", "a.h5", "-o", "a.html", status=2).stderr


def test_a_shown_scenario_keeps_the_warnings_of_its_import(shardsim):
    job = ["--launch", "llamafactory-cli train --upcast_layernorm true --cutoff_len 64", *GPT2]
    warnings = shardsim.json("run", *job)["warnings"]
    assert any("upcast_layernorm" in text for text in warnings)
    assert shardsim.json("run", "-", stdin=shardsim("show", *job).stdout)["warnings"] == warnings


@pytest.mark.parametrize(
    ("setting", "needs"),
    [
        ("garbage_collection_threshold=0.5", "per_process_memory_fraction=0.9"),
        ("max_non_split_rounding_mb=512", "max_split_size_mb=128"),
    ],
)
def test_an_allocator_option_that_does_nothing_alone_is_named(shardsim, setting, needs):
    def is_named(*settings):
        found = shardsim.json("run", *GPT2, *(f"--set=allocator.{each}" for each in settings))
        return any(setting.partition("=")[0] in text for text in found["warnings"])

    assert is_named(setting)
    assert not is_named(setting, needs)


def test_the_shared_stress_inputs_are_judged_right(shardsim, shared):
    checks = shared / "inputs/stress/checks.jsonl"
    command = [sys.executable, shared / "tools/check_inputs.py", "--bin", shardsim.path, checks]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
