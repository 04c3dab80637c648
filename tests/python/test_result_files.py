"""The HDF5 file as h5py reads it, and the trace, against docs/results.md."""

import json
import shutil
from collections import defaultdict
from itertools import pairwise

import h5py
import numpy as np
import pytest

import shardsim
from shardsim.results import CATEGORIES, PEAKS


@pytest.fixture
def file(run_file):
    with h5py.File(run_file) as opened:
        yield opened


def test_the_root_names_the_format_and_holds_the_scenario(file, command, tmp_path):
    assert file.attrs["format"] == "shardsim"
    assert file.attrs["format_version"] == 1
    assert file.attrs["version"] == shardsim.__version__
    (tmp_path / "shown.yaml").write_text(file.attrs["scenario"])
    again = command("run", tmp_path / "shown.yaml", "--json").stdout
    assert json.loads(again) == json.loads(file.attrs["summary"])


def test_ranks_and_nodes_agree_with_the_summary(file):
    summary = json.loads(file.attrs["summary"])
    assert {len(column) for column in file["ranks"].values()} == {16}
    for name in (*PEAKS, "capacity_bytes", "step_time_s"):
        assert file["ranks"][name][:].max() == pytest.approx(summary[name], rel=1e-12)
    assert list(file["ranks/node"]) == [0] * 8 + [1] * 8
    assert file["nodes/host_peak_bytes"][:].max() == summary["host_peak_bytes"]
    assert list(file["nodes/host_capacity_bytes"]) == [summary["host_capacity_bytes"]] * 2
    assert set(file["classes"]) == {str(k) for k in file["ranks/class"]}
    assert len(file["classes"]) == summary["stats"]["rank_classes"] > 1


def test_sizes_and_times_have_units(file):
    units = {}
    file.visititems(lambda path, item: units.update({path: item.attrs.get("units")}))
    for path, found in units.items():
        assert found == {"bytes": "B", "s": "s"}.get(path.rpartition("_")[2]), path


def test_memory_keeps_every_phase_peak(file):
    peaks = defaultdict(set)
    for group in file["classes"].values():
        time, allocated = group["memory/time_s"][:], group["memory/allocated_bytes"][:]
        assert (np.diff(time) >= 0).all()
        assert (sum(group[f"memory/{name}_bytes"][:] for name in CATEGORIES) == allocated).all()
        assert (group["memory/reserved_bytes"][:] >= allocated).all()
        assert allocated.max() == file["ranks/peak_allocated_bytes"][group.attrs["first_rank"]]
        phases = group["phases"]
        for name, start, end in zip(
            phases["name"].asstr(), phases["start_s"], phases["end_s"], strict=True
        ):
            peaks[name].update(allocated[(start <= time) & (time <= end)])
    summary = json.loads(file.attrs["summary"])["phases"]
    assert set(summary) == {"init", "forward", "backward", "optimizer", "eval", "checkpoint"}
    for name, phase in summary.items():
        assert phase["peak_allocated_bytes"] in peaks[name], name


def test_the_timeline_holds_the_reported_step(run_file):
    run = shardsim.load(run_file)
    split = run.summary["time_split"]
    spans = run.timeline(split["rank"]).query(f"step == {run.reported_step}")
    kernels = spans[spans["stream"] == "compute"]
    assert {"matmul", "attention", "all_gather", "reduce_scatter"} <= set(spans["kind"])
    assert spans["name"].str.startswith("model.layers.3.mlp").any()
    assert kernels["duration_s"].sum() == pytest.approx(split["compute_s"], rel=0.05)


def test_an_unfolded_file_gives_each_rank_the_same_tables(job, run_file):
    folded, unfolded = shardsim.load(run_file), shardsim.run(job, fold=False)
    assert list(unfolded.ranks["class"]) == list(range(16))
    assert folded.ranks.drop(columns="class").equals(unfolded.ranks.drop(columns="class"))
    for rank in (2, 3, 15):
        assert folded.memory(rank).equals(unfolded.memory(rank))
        assert folded.timeline(rank).equals(unfolded.timeline(rank))


def test_the_file_is_the_same_every_time(job, run_file, tmp_path):
    shardsim.run(job, output=tmp_path / "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == run_file.read_bytes()


def test_sixteen_thousand_ranks_take_under_twenty_mebibytes(tmp_path):
    layout = {"framework": "megatron", "zero_stage": 1, "tp": 8, "pp": 16}
    workload = {"seq_len": 8192, "grad_accum": 16, "kernels": "fused"}
    scenario = {"model": "llama-3.1-405b", "workload": workload, "strategy": layout}
    run = shardsim.run(
        scenario, cluster={"machine": "dgx-h100", "nodes": 2048}, output=tmp_path / "large.h5"
    )
    assert len(run.ranks) == 16384
    assert (tmp_path / "large.h5").stat().st_size < 20 * 2**20


def test_the_trace_has_the_documented_fields(run_file):
    """The Trace Event Format: complete events (X), counters (C) and metadata (M)."""
    events = json.loads(run_file.with_suffix(".json").read_text())["traceEvents"]
    run = shardsim.load(run_file)
    by_type = defaultdict(list)
    for event in events:
        assert {"ph", "name", "pid", "tid", "args"} <= set(event)
        by_type[event["ph"]].append(event)
    assert set(by_type) == {"X", "C", "M"}

    tracks = {e["tid"]: e["args"]["name"] for e in by_type["M"] if e["name"] == "thread_name"}
    assert set(tracks.values()) == {"phase", *run.timeline(0)["stream"]}
    slices = defaultdict(list)
    for event in by_type["X"]:
        slices[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert set(slices) == set(tracks)
    for spans in slices.values():  # Perfetto drops slices that overlap without nesting.
        assert all(end <= start + 1e-4 for (_, end), (start, _) in pairwise(sorted(spans)))
    most = max(event["args"]["allocated"] for event in by_type["C"])
    assert most == run.summary["peak_allocated_bytes"]


def truncate(path):
    path.write_bytes(path.read_bytes()[:20_000])


def flip_a_bit_of_data(path):
    with h5py.File(path) as file:
        offset = file["classes/0/timeline/start_s"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 50] ^= 1
    path.write_bytes(content)


def edit(change):
    def apply(path):
        with h5py.File(path, "r+") as file:
            change(file)

    return apply


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate, "damaged"),
        (flip_a_bit_of_data, "damaged"),
        (edit(lambda file: file.pop("ranks")), "damaged"),
        (edit(lambda file: file.attrs.modify("format_version", 2)), "newer"),
        (edit(lambda file: file.attrs.pop("format")), "not a shardsim result"),
        (lambda path: path.write_text("model: gpt2"), "not an HDF5 file"),
        (lambda path: path.unlink(), "No such file"),
    ],
)
def test_a_bad_file_is_refused_and_spares_the_old_page(
    run_file, command, tmp_path, damage, message
):
    path, page = tmp_path / "bad.h5", tmp_path / "page.html"
    shutil.copy(run_file, path)
    damage(path)
    page.write_text("earlier")
    error = command("report", path, "-o", page, status=2).stderr
    assert message in error
    assert str(path) in error
    assert "Traceback" not in error
    assert page.read_text() == "earlier"
