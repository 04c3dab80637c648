"""import-topology, calibrate and validate."""

from __future__ import annotations

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import yaml
from conftest import Shardsim

MATRIX = """\
\t\x1b[4mGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity\x1b[0m
GPU0\t X \tNV4\tSYS\tSYS\tPIX\tNODE\t0-15,32-47\t0
GPU1\tNV4\t X \tSYS\tSYS\tPIX\tNODE\t0-15,32-47\t0
GPU2\tSYS\tSYS\t X \tPHB\tSYS\tSYS\t16-31,48-63\t1
GPU3\tSYS\tSYS\tPHB\t X \tSYS\tSYS\t16-31,48-63\t1
NIC0\tPIX\tPIX\tSYS\tSYS\t X \tNODE
NIC1\tNODE\tNODE\tSYS\tSYS\tNODE\t X
"""

XML = """\
<system version="1"><cpu numaid="0">
  <pci busid="0000:01:00.0" class="0x060400" link_speed="16 GT/s" link_width="8">
    <pci busid="0000:03:00.0" class="0x030200" link_speed="16 GT/s" link_width="16">
      <gpu dev="1" sm="80"><nvlink target="0000:c0:00.0" count="12" tclass="0x068000"/></gpu></pci>
    <pci busid="0000:04:00.0" class="0x020700"><nic><net name="mlx5_0" speed="50000"/></nic></pci>
  </pci>
  <pci busid="0000:05:00.0" class="0x030200" link_speed="8 GT/s" link_width="16">
    <gpu dev="0" sm="80"><nvlink target="0000:c0:00.0" count="12" tclass="0x068000"/></gpu></pci>
</cpu></system>
"""

JOB = {
    "model": "gpt2",
    "cluster": {"machine": "dgx-a100", "world_size": 2},
    "workload": {"micro_batch": 16},
}


def imported(shardsim: Shardsim, text: str, *flags: str) -> Any:
    return yaml.safe_load(shardsim("import-topology", "-", *flags, stdin=text).stdout)


def write_cases(path: Path, cases: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(case) + "\n" for case in cases))
    return path


def test_a_matrix_becomes_a_tree(shardsim: Shardsim) -> None:
    node = imported(shardsim, MATRIX)["node"]
    assert node["sockets"] == [{"switches": [{"gpus": [0, 1], "nics": 1}]}, {"gpus": [2, 3]}]
    assert (node["gpu"], node["nvlink"], node["cpu_cores"]) == ("A6000-48GB", [[0, 1, 4]], 32)
    text = shardsim("import-topology", "-", "--gpu", "a40-48gb", stdin=MATRIX).stdout
    assert "gpu: A40-48GB" in text
    assert "# ASSUMED: NICs that share no switch with a GPU (1)" in text


@pytest.mark.parametrize(
    "pasted",
    [
        "$ nvidia-smi topo -m\r\n" + MATRIX.replace("\x1b", "").expandtabs().replace("\n", "\r\n"),
        "GPU Topology:\n" + MATRIX.replace("\x1b", "\ufffd"),
        MATRIX.replace("\x1b", "^["),
        " ".join(MATRIX.split()),
        MATRIX.replace("\tSYS", "\nSYS"),
        "".join(f"> {line}\n" for line in MATRIX.splitlines()),
        "".join(f"12:00:01 INFO {line}\n" for line in MATRIX.splitlines()),
        "GPU0 is slow:\n```\n" + MATRIX.replace("\t", " | ") + "```",
    ],
    ids=["spaces", "issue", "caret", "joined", "wrapped", "quoted", "logged", "table"],
)
def test_a_pasted_matrix_reads_the_same(shardsim: Shardsim, pasted: str) -> None:
    assert imported(shardsim, pasted) == imported(shardsim, MATRIX)


@pytest.mark.parametrize(
    ("affinity", "cores"), [("48-63,176-191", 128), ("0-11", 12), ("0,2,4,6,8,10", None)]
)
def test_cores_are_counted_from_the_affinity(shardsim: Shardsim, affinity: str, cores: Any) -> None:
    usual = imported(shardsim, "GPU0\nGPU0 X")["node"]["cpu_cores"]
    node = imported(shardsim, f"GPU0 CPU Affinity\nGPU0 X {affinity}")["node"]
    assert node["cpu_cores"] == (cores or usual)


def test_links_that_the_named_gpu_lacks_are_dropped_with_a_warning(shardsim: Shardsim) -> None:
    done = shardsim("import-topology", "-", "--gpu", "L4-24GB", stdin=MATRIX)
    assert "L4-24GB has 0" in done.stderr
    assert yaml.safe_load(done.stdout)["node"]["nvlink"] == "none"


def test_comments_tell_devices_without_a_class_apart(shardsim: Shardsim) -> None:
    devices = '<pci busid="1"/> <!-- GPU 0 --> <pci busid="2"/> <!-- EFA 0 -->'
    topology = imported(shardsim, f"$ cat topo.xml\n<system><cpu>{devices}</cpu></system>")
    assert topology["node"]["sockets"] == [{"gpus": [0], "nics": 1}]
    assert topology["network"]["kind"] == "efa"


def test_nccl_xml_becomes_a_tree(shardsim: Shardsim) -> None:
    topology = imported(shardsim, XML)
    node = topology["node"]
    assert node["sockets"] == [{"gpus": [0], "switches": [{"gpus": [1], "nics": 1, "lanes": 8}]}]
    assert (node["gpu"], node["nvlink"]) == ("A100-SXM-80GB", "switch")
    assert (node["pcie_generation"], node["nic_gbps"], topology["network"]["kind"]) == (
        3,
        50,
        "infiniband",
    )


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("hello", [], "neither"),
        (MATRIX[: MATRIX.index("GPU3\tSYS")], [], "row of GPU3 is missing"),
        (MATRIX.replace("PHB", "PBH"), [], ":4: "),
        (MATRIX.replace("NV4", "SYS", 1), [], "only one of their rows"),
        (MATRIX, ["--gpu", "RTX3090-24G"], "did you mean 'RTX3090-24GB'"),
        (XML.replace("</cpu>", ""), [], "not well-formed"),
        ("<system/>", [], "found 0 GPUs"),
    ],
)
def test_bad_imports_are_refused(
    shardsim: Shardsim, text: str, flags: list[str], message: str
) -> None:
    assert message in shardsim("import-topology", "-", *flags, stdin=text, status=2).stderr


def test_every_real_sample_runs_on_two_nodes(
    shardsim: Shardsim, shared: Path, tmp_path: Path
) -> None:
    samples = sorted((shared / "samples/topo").iterdir())
    assert samples
    for sample in samples:
        (tmp_path / "node.yaml").write_text(shardsim("import-topology", sample).stdout)
        summary = shardsim.json(
            "run", "--model", "gpt2", "--cluster", "node.yaml", "--set", "cluster.nodes=2"
        )
        assert summary["world_size"] in (4, 8, 16), sample.name


def nccl_output(test: str, hosts: int, gb_s: float) -> str:
    """Large all-gathers over hosts of two GPUs, at this bus bandwidth."""
    ranks = 2 * hosts
    lines = [f"# Collective test starting: {test}", "# nThread 1 nGpus 1 minBytes 268435456"]
    lines += [
        f"#  Rank {rank} Group  0 Pid 7 on host{rank // 2} device {rank % 2} [0x07] A100"
        for rank in range(ranks)
    ]
    for size in (2**power for power in range(28, 34)):
        seconds = size * (ranks - 1) / ranks / gb_s / 1e9
        lines.append(
            f"{size} {size // 4} float none -1"
            + f" {seconds * 1e6:.1f} {size / seconds / 1e9:.2f} {gb_s} 0" * 2
        )
    return "\n".join([*lines, f"# Collective test concluded: {test}\n"])


def test_calibration_recovers_slow_links(shardsim: Shardsim, tmp_path: Path) -> None:
    (tmp_path / "nccl.txt").write_text(
        nccl_output("all_gather_perf", 1, 120) + nccl_output("all_gather_perf", 4, 20)
    )
    result = shardsim.json(
        "calibrate", "--cluster", "dgx-a100", "--nccl-tests", "nccl.txt", "-o", "mine.yaml"
    )
    error = result["errors"]["all_gather"]
    assert (error["count"], error["before"] > 0.3, error["after"] < 0.03) == (12, True, True)
    constants = yaml.safe_load((tmp_path / "mine.yaml").read_text())["constants"]
    assert constants["nvlink_efficiency"] == pytest.approx(120 / 300, rel=0.1)
    assert constants["network_efficiency"] == pytest.approx(20 / 50, rel=0.1)
    assert "matmul_efficiency" not in constants

    job = [
        "run",
        "--model",
        "llama-2-7b",
        "--set",
        "cluster.nodes=4",
        "--set",
        "strategy.framework=fsdp2",
    ]
    job += ["--set", "workload.seq_len=256"]  # Too little compute to hide the gathers.
    slow, usual = (
        shardsim.json(*job, "--cluster", cluster)["step_time_s"]
        for cluster in ("mine.yaml", "dgx-a100")
    )
    assert slow > 1.1 * usual


def test_calibration_follows_kernel_timings(shardsim: Shardsim, tmp_path: Path) -> None:
    rows = [
        f"gemm,bf16,{size},{size},{size},,{2 * size**3 / 150e6}"
        for size in range(8192, 16385, 2048)
    ]
    rows += [f"upload,,,,,{size},{size / 12e3}" for size in (2**28, 2**29, 2**30)]
    (tmp_path / "t.csv").write_text("\n".join(["op,dtype,m,n,k,bytes,time_us", *rows]))
    constants = shardsim.json(
        "calibrate", "--cluster", "dgx-a100", "--timings", "t.csv", "-o", "mine.yaml"
    )["constants"]
    assert constants["matmul_efficiency"]["after"] == pytest.approx(150 / 312, rel=0.05)
    assert constants["pcie_efficiency"]["after"] == pytest.approx(12 / 31.5, rel=0.05)


def test_a_spreadsheets_table_reads_the_same(shardsim: Shardsim, tmp_path: Path) -> None:
    (tmp_path / "a.csv").write_text("op,bytes,time_us\nupload,268435456,21500.5\n")
    (tmp_path / "b.csv").write_text(
        'Copies\n\nOp;Bytes;Time_us;\n"upload";268435456;21500,5;\n;;;\n'
    )
    plain, saved = (
        shardsim.json("calibrate", "--cluster", "dgx-a100", "--timings", name, "-o", "mine.yaml")
        for name in ("a.csv", "b.csv")
    )
    assert saved == plain


def test_an_old_nccl_test_is_known_by_its_file_name(shardsim: Shardsim, tmp_path: Path) -> None:
    (tmp_path / "all_gather.log").write_text(nccl_output("a test", 1, 120))
    flags = ("--cluster", "dgx-a100", "--nccl-tests", "all_gather.log", "-o", "mine.yaml")
    assert list(shardsim.json("calibrate", *flags)["errors"]) == ["all_gather"]


def test_calibration_follows_runs_and_validate_agrees(shardsim: Shardsim, tmp_path: Path) -> None:
    jobs = [{**JOB, "workload": {"micro_batch": batch}} for batch in (4, 8, 16, 32)]
    times = [1.2 * shardsim.json("run", "-", stdin=json.dumps(job))["step_time_s"] for job in jobs]
    cases: list[dict[str, Any]] = [
        {"scenario": job, "measured": {"step_time_s": time}}
        for job, time in zip(jobs, times, strict=True)
    ]
    write_cases(tmp_path / "runs.jsonl", cases)
    error = shardsim.json(
        "calibrate", "--cluster", "dgx-a100", "--runs", "runs.jsonl", "-o", "mine.yaml"
    )["errors"]["step"]
    assert error["before"] == pytest.approx(1 - 1 / 1.2)
    assert error["after"] < error["before"] / 2
    for case in cases:
        case["scenario"]["cluster"] = {"machine": "mine.yaml", "world_size": 2}
    scores = shardsim.json("validate", write_cases(tmp_path / "again.jsonl", cases))["all"]
    assert scores["step_time_s"]["median"] == pytest.approx(error["after"])
    assert shardsim.json("validate", "runs.jsonl", "--cluster", "mine.yaml")["all"] == scores
    assert "dgx-a100" in shardsim("validate", "runs.jsonl", "--cluster", "dgx-a10", status=2).stderr


@pytest.mark.parametrize(
    ("measured", "message"),
    [
        ({"step_time": 1, "fits": True}, "did you mean 'step_time_s'"),
        ({"peak_alocated_gib": 1, "fits": True}, "did you mean 'peak_allocated_gib'"),
        ({"step_time_s": 0}, "step_time_s: found 0"),
    ],
)
def test_a_figure_that_cannot_be_scored_is_refused(
    shardsim: Shardsim, tmp_path: Path, measured: dict[str, Any], message: str
) -> None:
    path = write_cases(tmp_path / "c.jsonl", [{"scenario": JOB, "measured": measured}])
    error = shardsim("validate", path, status=2).stderr
    assert "c.jsonl:1" in error
    assert message in error


def test_a_poor_fit_gets_a_warning(shardsim: Shardsim, tmp_path: Path) -> None:
    for times, warns in (((21500, 21600, 21700), False), ((20e3, 200e3, 2000e3), True)):
        rows = [f"upload,268435456,{time}" for time in times]
        (tmp_path / "t.csv").write_text("\n".join(["op,bytes,time_us", *rows]))
        done = shardsim("calibrate", "--cluster", "dgx-a100", "--timings", "t.csv", "-o", "m.yaml")
        assert ("off after the fit" in done.stderr) == warns


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("--nccl-tests", "nothing", "holds no rows"),
        ("--nccl-tests", nccl_output("a test", 1, 100), "cannot tell which collective"),
        ("--timings", "op,bytes,time_us\nuplaod,1,1", "did you mean 'upload'"),
        ("--timings", "op,bytes,time_us\nupload,1,-1", "in.txt:2: time_us"),
        ("--timings", "op;bytes;time_us\nupload;1;1,024", "found '1,024'"),
        (
            "--nccl-tests",
            nccl_output("all_gather_perf", 1, 9).replace("p  0", "p  1", 1),
            "2 groups",
        ),
        (
            "--timings",
            "op,dtype,m,n,k,time_us\ngemm,bf16,8192,8192,8192,5.1",
            "in.txt:2: time_us: 5.1 us is 691 times as fast as the peak",
        ),
        ("--timings", "op,bytes,time_us\nupload,268435456,21.5", "in microseconds"),
        ("--nccl-tests", nccl_output("all_gather_perf", 1, 90_000), "in.txt:5: "),
        ("--runs", '{"scenario": {}}', "measured"),
    ],
)
def test_bad_measurements_leave_the_old_file(
    shardsim: Shardsim, tmp_path: Path, flag: str, text: str, message: str
) -> None:
    (tmp_path / "in.txt").write_text(text)
    (tmp_path / "mine.yaml").write_text("old")
    assert (
        message
        in shardsim(
            "calibrate", "--cluster", "dgx-a100", flag, "in.txt", "-o", "mine.yaml", status=2
        ).stderr
    )
    assert (tmp_path / "mine.yaml").read_text() == "old"


def test_validate_gives_the_figures_of_score_py(shardsim: Shardsim, tmp_path: Path) -> None:
    measured = {"step_time_s": 0.2, "peak_allocated_gib": 20, "fits": True}
    cases = [
        {
            "id": f"case-{batch}",
            "family": "big" if batch > 2 else "small",
            "scenario": {**JOB, "workload": {"micro_batch": batch}},
            "measured": measured,
        }
        for batch in range(1, 16)
    ]
    cases.append(
        {
            "id": "refused",
            "family": "small",
            "scenario": {**JOB, "model": "no-such-model"},
            "measured": measured,
        }
    )
    path = write_cases(tmp_path / "cases.jsonl", cases)
    script = [
        sys.executable,
        shardsim.root / "tools/accuracy/score.py",
        "--bin",
        shardsim.path,
        "--families",
        "--worst",
        "0",
        path,
    ]
    expected = subprocess.run(script, capture_output=True, text=True, check=True).stdout
    assert shardsim("validate", path, "--families", "--worst", 0).stdout == expected
    assert "no-such-model" in shardsim("validate", path, "--worst", 50).stdout


def test_a_range_holds_its_prediction(shardsim: Shardsim) -> None:
    summary = shardsim.json("run", "-", stdin=json.dumps(JOB))
    assert summary["step_time_low_s"] < summary["step_time_s"] < summary["step_time_high_s"]
    assert (
        summary["peak_device_low_bytes"]
        < summary["peak_device_bytes"]
        < summary["peak_device_high_bytes"]
    )


@pytest.mark.parametrize(("share", "verdict"), [(0.98, "marginal"), (1.02, "fits")])
def test_a_job_is_marginal_until_the_top_of_its_range_fits(
    shardsim: Shardsim, share: float, verdict: str
) -> None:
    # The narrower of the two ranges counts, since cache gives way.
    ranges = yaml.safe_load((shardsim.root / "topologies/constants/residuals.yaml").read_text())
    top = min(ranges[metric]["all"]["high"] for metric in ("allocated", "device"))
    high = top * shardsim.json("run", "-", stdin=json.dumps(JOB))["peak_device_bytes"]
    gpu = f"cluster.gpu={{base: A100-SXM-80GB, memory: {int(share * high)}}}"
    assert shardsim.json("run", "-", "--set", gpu, stdin=json.dumps(JOB))["verdict"] == verdict
