"""`diagnose` on the errors that people have. The logs are written for these tests."""

import json

import pytest

FULL = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total "
    "capacity of 23.64 GiB of which 100.00 MiB is free. Of the allocated memory 23.00 GiB is "
    "allocated by PyTorch, and 50.00 MiB is reserved by PyTorch but unallocated."
)


@pytest.mark.parametrize(
    ("log", "cause", "words"),
    [
        ("failed (exitcode: -9) local_rank: 3", "host", "Most likely"),
        ("[launch.py:321] ['python', 't.py'] exits with return code = -9", "host", "dmesg"),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.0", "host", "was killed"),
        ("node running low on memory. Memory on the node was 60.5GB / 62.0GB", "host", "60.50 GiB"),
        ("Loading shards: 50%\nKilled", "host", "SIGKILL"),
        ("OutOfMemoryError: Allocation on device 0 would exceed allowed memory.", "demand", "Async"),
        ("Error out of memory at line 380 in file /src/csrc/pythonInterface.cpp", "non_pytorch", "paged"),
        ("ncclUnhandledCudaError: Call failed. Cuda failure 2 'out of memory'", "non_pytorch", "NCCL"),
        (FULL.replace("23.00 GiB", "31.00 GiB"), "demand", "spilling"),
        (FULL + "\nfailed (exitcode: -9) local_rank: 1", "demand", "live tensors"),
    ],
    ids=lambda value: value[:24],
)  # fmt: skip
def test_each_kind_of_error_has_its_cause(shardsim, log, cause, words):
    found = shardsim.json("diagnose", "-", stdin=log)
    assert found["cause"] == cause
    assert words in json.dumps(found)


@pytest.mark.parametrize(
    ("frames", "site"),
    [
        ('File "m.py", line 9, in forward\n  y = F.scaled_dot_product_attention(q, k, v)', "attention"),
        ('File "loss_utils.py", line 9, in ForCausalLMLoss\n  logits = logits.float()', "loss"),
        ('File "torch/optim/adam.py", line 9, in _init_group\n  state["exp_avg"] = zeros', "optimizer"),
        ('File "t.py", line 1, in main\n  logits = model(x)\nFile "m.py", line 9, in forward\n  up(x)', None),
    ],
)  # fmt: skip
def test_the_innermost_frame_says_what_ran(shardsim, frames, site):
    log = f"Traceback (most recent call last):\n{frames}\n{FULL}"
    found = shardsim.json("diagnose", "-", stdin=log)
    assert found["site"] == site
    assert any("optimizer" in remedy for remedy in found["remedies"]) == (
        site in (None, "optimizer")
    )


def test_the_gpu_is_taken_from_the_capacity(shardsim):
    job = ("diagnose", "-", "--model=llama-2-7b")
    found = shardsim.json(*job, stdin=FULL)
    assert found["likely_gpus"][0] == "RTX4090-24GB"
    assert found["summary"]["capacity_bytes"] == found["capacity_bytes"]
    assert any("no cluster is given" in text for text in found["summary"]["warnings"])
    named = shardsim.json(*job, "--cluster=dgx-a100", stdin=FULL)
    assert named["summary"]["capacity_bytes"] > 3 * found["capacity_bytes"]


def test_the_simulation_adds_no_second_cause(shardsim):
    fragmented = FULL.replace("23.00 GiB", "18.00 GiB").replace("50.00 MiB", "5.05 GiB")
    report = shardsim("diagnose", "-", "--model=llama-2-7b", stdin=fragmented).stdout
    assert report.startswith("Fragmentation")
    assert "Simulated, the scenario fails" in report
    assert "has no room" not in report
