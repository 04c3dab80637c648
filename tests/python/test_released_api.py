"""The Python interface and the result files of every release. See tests/fixtures/README.md."""

import csv

import h5py
import pytest
import releases

import shardsim

each_release = pytest.mark.parametrize("release", releases.RELEASES, ids=lambda path: path.name)


@each_release
def test_no_function_or_parameter_is_gone(release):
    now = releases.python_interface(shardsim)
    assert releases.missing(releases.recorded(release)["python"], now) == []


@each_release
@pytest.mark.parametrize("name", ["run.h5", "failed.h5"])
def test_a_run_opens_whole(release, name):
    run = shardsim.load(release / name)
    assert run["fits"] == (name == "run.h5")
    with h5py.File(release / name) as file:
        assert list(run.ranks["peak_reserved_bytes"]) == list(file["ranks/peak_reserved_bytes"])
        assert len(run.nodes) == len(file["nodes/host_peak_bytes"])
        assert len(run.timeline()) == len(file["classes/0/timeline/start_s"])
    assert run.memory()["allocated_bytes"].max() == run["peak_allocated_bytes"]
    assert len(run.phases()) > 1


@each_release
@pytest.mark.parametrize("study", ["sweep", "plan"])
def test_a_table_opens_whole(release, study):
    table = shardsim.load(release / f"{study}.h5")
    rows = list(csv.DictReader((release / f"{study}.csv").read_text(encoding="utf-8").splitlines()))
    assert list(table.columns) == list(rows[0])
    times = [float(row["step_time_s"] or "nan") for row in rows]
    assert list(table["step_time_s"]) == pytest.approx(times, nan_ok=True)


@each_release
def test_a_point_of_a_sweep_opens(release):
    assert len(shardsim.load(release / "sweep.h5", point=0).timeline()) > 0
