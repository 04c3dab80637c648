"""The `run` and `diagnose` commands."""

import json
import re
import resource
import signal

import pytest

FITS = ("--model", "llama-2-7b", "--cluster", "dgx-a100", "--set", "strategy.framework=fsdp2")
FAILS = ("--model", "llama-2-7b", "--cluster", "dgx-a100", "--set", "strategy.framework=ddp")
PIPELINE = (*FITS, "--set", "strategy={framework: megatron, pp: 4}", "--set=workload.grad_accum=8")
ERROR = """\
  File "train.py", line 88, in <module>
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 250.00 MiB. GPU 0 has a total capacity
of 79.15 GiB of which 101.25 MiB is free. Including non-PyTorch memory, this process has 79.04 GiB
memory in use. Of the allocated memory 60.12 GiB is allocated by PyTorch, and 17.60 GiB is reserved
by PyTorch but unallocated.
"""


@pytest.mark.parametrize(
    ("job", "lines", "phrases"),
    [
        (FITS, 24, ["FITS with", "gathered weights", "fragmentation", "context", "MFU", "idle"]),
        (PIPELINE, 24, ["bubble", "stage 3 limits the step", "GiB needed by stage"]),
        (FAILS, 32, ["FAILS: rank 0", "Cause", "Live", "More GPUs cannot help", "Critical path"]),
    ],
)
def test_the_report_fits_one_screen(shardsim, job, lines, phrases):
    report = shardsim("run", *job).stdout
    assert len(report.splitlines()) <= lines
    assert max(map(len, report.splitlines())) <= 100
    assert [phrase for phrase in phrases if phrase not in report] == []
    assert list(shardsim.folder.iterdir()) == []


def test_only_require_fit_makes_a_failing_job_an_error(shardsim):
    shardsim("run", *FAILS, "--json")
    shardsim("run", *FITS, "--require-fit")
    failed = shardsim("run", *FAILS, "--json", "--require-fit", "-o", "out.h5", status=3)
    assert json.loads(failed.stdout)["verdict"] == "fails"
    assert (shardsim.folder / "out.h5").exists()


def test_json_repeats_and_folding_changes_only_the_counters(shardsim):
    job = ("run", *FITS, "--set", "cluster.stragglers=[{rank: 6, slowdown: 1.1}]")
    assert shardsim(*job, "--json").stdout == shardsim(*job, "--json").stdout
    folded, unfolded = shardsim.json(*job), shardsim.json(*job, "--no-fold")
    assert folded.pop("stats")["rank_classes"] < unfolded.pop("stats")["rank_classes"] == 8
    assert folded == unfolded


def test_the_manual_names_every_key(shardsim):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    manual = set(re.findall(r"`(\w+)`", (shardsim.root / "docs/results.md").read_text()))
    assert keys([shardsim.json("run", *job) for job in (FAILS, PIPELINE)]) - manual == set()


@pytest.mark.parametrize("flag", ["-o", "--trace"])
def test_a_full_disk_leaves_the_earlier_file(shardsim, flag):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    (shardsim.folder / "out").write_text("earlier")
    done = shardsim("run", *FITS, flag, "out", status=1, preexec_fn=limit_files)
    assert "cannot write" in done.stderr
    assert [file.read_text() for file in shardsim.folder.iterdir()] == ["earlier"]


def test_a_missing_folder_is_bad_input(shardsim):
    assert "no folder 'absent'" in shardsim("run", *FITS, "-o", "absent/out.h5", status=2).stderr


def test_diagnose_reads_a_paste_or_a_file_from_powershell(shardsim):
    (shardsim.folder / "error.txt").write_bytes(ERROR.replace("\n", "\r\n").encode("utf-16"))
    report = shardsim("diagnose", "error.txt").stdout
    assert report == shardsim("diagnose", "-", stdin=ERROR).stdout
    assert report.startswith("Fragmentation: 17.60 GiB")
    assert "expandable_segments:True" in report
    assert "no out-of-memory message" in shardsim("diagnose", "-", stdin="Done.", status=2).stderr


def test_diagnose_names_tensors_from_a_scenario(shardsim):
    found = shardsim.json("diagnose", "-", *FITS, "--set", "workload.seq_len=2048", stdin=ERROR)
    # The logits are 2,048 x 32,000 in fp32, and the embedding 32,000 x 4,096 in bf16: 250 MiB each.
    assert {tensor["bytes"] for tensor in found["tensors"]} == {250 * 2**20}
    assert all(tensor["exact"] for tensor in found["tensors"])
    assert found["summary"]["fits"]


def test_diagnose_suggests_changes_where_the_simulation_fails_too(shardsim):
    assert "It fits with any of these" in shardsim("diagnose", "-", *FAILS, stdin=ERROR).stdout


def test_show_prints_the_lowered_program(shardsim):
    job = ("show", "--model", "mnist", "--cluster", "dgx-a100", "--program")
    lines = shardsim(*job).stdout.splitlines()
    assert lines[0] == "group data: stride 1, size 8"
    allocation = next(line for line in lines if "alloc fc2 weight" in line)
    assert allocation.endswith(f", {10 * 128 * 4} B, device")
    assert "--json" in shardsim(*job, "--json", status=2).stderr
    assert "--layers" in shardsim(*job, "--layers", status=2).stderr
