from __future__ import annotations

import csv
import json
import os
import pty
import resource
import signal
import subprocess
import time

import h5py
import pytest

JOB = ["--model", "gpt2", "--cluster", "dgx-a100", "--set", "model.n_layer=2"]
MIXED = [
    *JOB,
    *("--vary", "strategy.tp=1,3"),
    *("--vary", "workload.micro_batch=1,4096"),
    *("--vary", "strategy.offload={},{activations: cpu}"),
]
LONG = [*JOB, "--vary", "workload.seq_len=1..400", "-o", "s.h5", "--csv", "s.csv"]


def files(shardsim):
    return {path.name: path.read_bytes() for path in shardsim.folder.iterdir()}


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def interrupt(shardsim, number):
    """Stops the long sweep once its journal holds some points."""
    journal = shardsim.folder / "s.h5.partial"
    command = [shardsim.path, "sweep", *LONG]
    with subprocess.Popen(command, cwd=shardsim.folder, stderr=subprocess.PIPE, text=True) as sweep:
        while not (journal.exists() and journal.stat().st_size > 10_000):
            assert sweep.poll() is None
            time.sleep(0.001)
        sweep.send_signal(number)
        assert sweep.wait() == -number
        return sweep.stderr.read()


def test_each_point_is_what_run_gives(shardsim):
    rows = [json.loads(line) for line in shardsim("sweep", *MIXED, "--json").stdout.splitlines()]
    assert [list(row["point"].values()) for row in rows] == [
        [tp, batch, offload]
        for tp in (1, 3)
        for batch in (1, 4096)
        for offload in ({}, {"activations": "cpu"})
    ]
    for row in rows[:4]:
        point = row.pop("point")
        settings = [f"--set={key}={json.dumps(value)}" for key, value in point.items()]
        assert row == shardsim.json("run", *JOB, *settings)
    assert [row["fits"] for row in rows[:4]] == [True, True, False, False]
    assert all(set(row) == {"point", "error"} and "tp=3" in row["error"] for row in rows[4:])


def test_outputs_agree_and_do_not_depend_on_the_threads(shardsim):
    results = []
    for jobs in (1, 2, 64):
        done = shardsim("sweep", *MIXED, "-o", "s.h5", "--csv", "s.csv", "--jobs", jobs)
        results.append((done.stdout, done.stderr, files(shardsim)))
    assert results[0] == results[1] == results[2]
    assert set(results[0][2]) == {"s.h5", "s.csv"}
    assert "8 points: 2 fitting, 2 failing, 4 invalid" in results[0][0]

    rows = table(shardsim.folder / "s.csv")
    with h5py.File(shardsim.folder / "s.h5") as file:
        sweep = file["sweep"]
        assert json.loads(sweep.attrs["columns"]) == list(rows[0])
        assert json.loads(sweep["strategy.offload"][1]) == {"activations": "cpu"}
        assert sweep["step_time_s"].attrs["units"] == "s"
        assert list(sweep["step_time_s"][:4]) == [float(row["step_time_s"]) for row in rows[:4]]
        assert list(sweep["fits"]) == [True, True] + [False] * 6
        assert [bool(error) for error in sweep["error"]] == [False] * 4 + [True] * 4
        again = shardsim("sweep", "-", stdin=file.attrs["scenario"])
    assert "8 points: 2 fitting" in again.stdout


def test_timelines_are_kept_on_request(shardsim):
    varied = ("--vary", "cluster.world_size=1,0,2")
    shardsim("sweep", *JOB, *varied, "-o", "s.h5", "--timelines")
    with h5py.File(shardsim.folder / "s.h5") as file:
        assert set(file["points"]) == {"0", "2"}
        assert list(file["points/2/ranks/step_time_s"]) == [file["sweep/step_time_s"][2]] * 2
        assert len(file["points/0/classes/0/timeline/start_s"]) > 100


def test_vary_replaces_the_blocks_key(shardsim):
    scenario = "sweep: {cluster.world_size: [1, 2], workload: {micro_batch: 1..2}}"
    done = shardsim("sweep", "-", *JOB, "--vary", "cluster.nodes=3", "--json", stdin=scenario)
    assert [json.loads(line)["point"] for line in done.stdout.splitlines()] == [
        {"workload.micro_batch": batch, "cluster.nodes": 3} for batch in (1, 2)
    ]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_sweep_resumes_to_the_same_files(shardsim, number):
    whole = shardsim("sweep", *LONG).stdout, files(shardsim)
    (shardsim.folder / "s.csv").write_text("earlier")
    message = interrupt(shardsim, number)
    assert ("--resume" in message) == (number == signal.SIGINT)
    assert files(shardsim)["s.csv"] == b"earlier"
    assert files(shardsim)["s.h5"] == whole[1]["s.h5"]

    journal = shardsim.folder / "s.h5.partial"
    os.truncate(journal, journal.stat().st_size - 7)  # As a write that was cut short leaves it.
    other = shardsim("sweep", *LONG, "--set", "workload.micro_batch=2", "--resume", status=2)
    assert "another scenario" in other.stderr
    resumed = shardsim("sweep", *LONG, "--resume")
    assert "resuming with" in resumed.stderr
    assert (resumed.stdout, files(shardsim)) == whole


def test_a_full_disk_loses_nothing(shardsim):
    whole = shardsim("sweep", *LONG, "--json").stdout, files(shardsim)
    done = shardsim(
        "sweep",
        *LONG,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert "--resume completes" in done.stderr
    assert {name: files(shardsim)[name] for name in whole[1]} == whole[1]
    assert (shardsim("sweep", *LONG, "--json", "--resume").stdout, files(shardsim)) == whole


def test_json_can_be_asked_for_only_on_resuming(shardsim):
    interrupt(shardsim, signal.SIGKILL)
    lines = shardsim("sweep", *LONG, "--json", "--resume").stdout.splitlines()
    assert [json.loads(line)["point"]["workload.seq_len"] for line in lines] == [*range(1, 401)]


def test_starting_afresh_sets_the_finished_points_aside(shardsim):
    interrupt(shardsim, signal.SIGKILL)
    journal = files(shardsim)["s.h5.partial"]
    shardsim("sweep", *MIXED, "-o", "s.h5")
    assert files(shardsim)["s.h5.partial.old"] == journal


def test_text_stays_text_in_the_csv(shardsim):
    names = ["=1+1", "@x", " -2", 'a,"b"\nc', "</script><b>"]
    shardsim("sweep", *JOB, "--vary", f"model.name={json.dumps(names)}", "--csv", "s.csv")
    assert [row["model.name"] for row in table(shardsim.folder / "s.csv")] == [
        "'=1+1",
        "'@x",
        "' -2",
        *names[3:],
    ]


def test_progress_shows_only_on_a_terminal(shardsim):
    varied = ("--vary", "workload.micro_batch=1,2")
    assert shardsim("sweep", *JOB, *varied).stderr == ""
    screen, terminal = pty.openpty()
    subprocess.run([shardsim.path, "sweep", *JOB, *varied], stderr=terminal, check=True)
    assert b"0/2 points" in os.read(screen, 1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to vary"),
        (["--vary", "workload.micro_bach=1,2"], "micro_batch"),
        (["--vary", "workload.micro_batch"], "KEY=V1,V2"),
        (["--vary", "workload.micro_batch="], "no values"),
        (["--vary", "workload.micro_batch=8..1"], "rising range"),
        (["--vary", "workload.seq_len=1..1e12"], "limit"),
        (["--vary", "workload.seq_len=1..2000", "--vary", "cluster.nodes=1..2000"], "limit"),
        (["--vary", "cluster.nodes=1,2", "--vary", "cluster.world_size=8"], "would undo"),
        (["--vary", "deepspeed=a.json,b.json"], "read once"),
        (["--vary", "cluster.nodes=1", "--resume"], "into a file"),
        (["--vary", "cluster.nodes=1", "--timelines"], "-o"),
        (["--vary", "cluster.nodes=1", "--csv", "absent/s.csv"], "no folder"),
    ],
)
def test_bad_input_is_refused_before_any_work(shardsim, arguments, message):
    assert message in shardsim("sweep", *JOB, *arguments, status=2).stderr
    assert files(shardsim) == {}


def points_of(shardsim, block, *arguments):
    done = shardsim("sweep", "-", *JOB, *arguments, "--json", stdin=json.dumps({"sweep": block}))
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


@pytest.mark.parametrize(
    "setting", ["cluster.world_size=8", "cluster.nodes=1", "cluster={machine: dgx-a100, nodes: 1}"]
)
def test_a_set_key_leaves_the_sweep_block(shardsim, setting):
    sizes = {"cluster.world_size": [2, 4]}
    rows, _ = points_of(shardsim, {**sizes, "workload.seq_len": [8, 16]}, "--set", setting)
    assert [row["point"] for row in rows] == [{"workload.seq_len": 8}, {"workload.seq_len": 16}]
    assert [row["world_size"] for row in rows] == [8, 8]
    rows, _ = points_of(shardsim, sizes, "--set", setting)
    assert [row["world_size"] for row in rows] == [8]


def test_a_key_that_is_set_and_varied_is_varied_with_a_warning(shardsim):
    both = ["--set", "cluster.world_size=8", "--vary", "cluster.world_size=2,4"]
    rows, warnings = points_of(shardsim, {}, *both)
    assert [row["world_size"] for row in rows] == [2, 4]
    assert "cluster.world_size is set, but" in warnings


def test_imports_are_fitted_anew_at_each_point(shardsim):
    job = ["sweep", "--model", "gpt2", "--cluster", "dgx-a100", "--json"]
    sizes = ["--vary", "cluster.world_size=1,2"]
    batch = ["--deepspeed", '{"train_batch_size": 16}', "--set", "workload.seq_len=8"]
    rows = [json.loads(line) for line in shardsim(*job, *sizes, *batch).stdout.splitlines()]
    assert [row["tokens_per_step"] for row in rows] == [16 * 8, 16 * 8]
    alone = shardsim(*job, *sizes, "--accelerate", "{distributed_type: 'NO'}")
    assert [json.loads(line)["world_size"] for line in alone.stdout.splitlines()] == [1, 2]


def test_a_key_that_is_set_within_a_varied_group_holds(shardsim):
    both = ["--set", "cluster.world_size=2", "--vary", "cluster=dgx-a100,dgx-h100"]
    rows, warnings = points_of(shardsim, {}, *both)
    assert [row["world_size"] for row in rows] == [2, 2]
    assert "is set" not in warnings


@pytest.mark.parametrize("axis", ["cluster.host_memory=1GiB..8GiB:x2", "workload.seq_len=1k..4k"])
def test_a_range_with_units_is_refused(shardsim, axis):
    assert "plain numbers" in shardsim("sweep", *JOB, "--vary", axis, status=2).stderr


def test_equal_machine_files_beside_different_gpu_files_are_different_machines(shardsim):
    for folder, gpu in {"a": "H100-SXM-80GB", "b": "A100-SXM-40GB"}.items():
        (shardsim.folder / folder).mkdir()
        (shardsim.folder / folder / "gpu.yaml").write_text(f"base: {gpu}")
        (shardsim.folder / folder / "m.yaml").write_text(
            "# NVIDIA DGX H100 with 8 H100. Two Xeon 8480C. One GPU and one NIC to a switch is assumed. The disk\n# rates are those that DeepNVMe reached on 8 PCIe 5 drives.\n# Sources:\n#   https://docs.nvidia.com/dgx-basepod/reference-architecture-infrastructure-foundation-enterprise-ai/latest/core-components.html\n#   https://github.com/deepspeedai/DeepSpeed/blob/edaa72212672/blogs/deepnvme/06-2025/README.md\nversion: 1\nname: dgx-h100\ndescription: NVIDIA DGX H100 with 8 H100\nnode:\n  gpu: gpu.yaml\n  cpu_cores: 112\n  host_memory: 2 TiB\n  memory_bandwidth: 614 GB/s  # 16 channels of DDR5-4800\n  socket_bandwidth: 22 GB/s\n  pcie_generation: 5\n  sockets:\n    - count: 2\n      switches:\n        - {count: 4, gpus: 1, nics: 1, drives: 1}\n  nvlink: switch\n  nic_gbps: 400\n  nvme: {read: 48 GB/s, write: 26 GB/s, capacity: 30.72 TB}\nnetwork: {kind: infiniband, rails: true, nodes_per_leaf: 32, oversubscription: 1}\n"
        )
    vary = "--vary=cluster.machine=a/m.yaml,b/m.yaml"
    lines = shardsim("sweep", "--model=gpt2", vary, "--json", "--jobs=1").stdout.splitlines()
    assert [json.loads(line)["capacity_bytes"] >> 30 for line in lines] == [79, 39]
