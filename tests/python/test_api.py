"""The functions of the package."""

import json
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import resources
from pathlib import Path

import huggingface_hub
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import shardsim
from shardsim.jobs import make_job

VARY = {"workload.seq_len": np.array([256, 512]), "workload.micro_batch": range(1, 4)}
FAILING = {
    "model": "llama-2-7b",
    "cluster": {"gpu": "A100-SXM-40GB", "world_size": 8},
    "workload": {"seq_len": 1024},
}


def test_a_path_a_mapping_and_the_command_agree(job, command, tmp_path):
    path = tmp_path / "job.yaml"
    path.write_text(json.dumps(job))
    printed = json.loads(command("run", path, "--json", "--set", "workload.seq_len=512").stdout)
    for scenario in (job, path, str(path)):
        assert shardsim.run(scenario, set={"workload.seq_len": np.int64(512)}).summary == printed


def test_bad_input_raises_with_the_key_and_a_remedy(job):
    with pytest.raises(shardsim.InputError, match=r"seq_lenn.*seq_len"):
        shardsim.run(job, set={"workload.seq_lenn": 1})
    with pytest.raises(shardsim.InputError, match="no folder"):
        shardsim.run(job, output="absent/out.h5")
    with pytest.raises(TypeError, match="set="):
        shardsim.run(job, seq_len=1)
    with pytest.raises(IndexError, match="no rank 16"):
        shardsim.run(job).timeline(16)


def test_warnings_are_python_warnings(job):
    with pytest.warns(UserWarning, match="bucket_cap_mb"):
        shardsim.run(job, set={"strategy.options.bucket_cap_mb": 5})


def test_each_row_of_a_sweep_is_that_run(job, tmp_path):
    table = shardsim.sweep(job, VARY, output=tmp_path / "s.h5", timelines=True)
    assert list(table["workload.micro_batch"]) == [1, 2, 3, 1, 2, 3]
    assert table.attrs["varied"] == list(VARY)
    alone = shardsim.run(job, set={"workload.seq_len": 512, "workload.micro_batch": 2})
    for key in ("fits", "peak_device_bytes", "step_time_s"):
        assert table[key][4] == alone.summary[key]
    assert shardsim.load(tmp_path / "s.h5", point=4).memory().equals(alone.memory())


def test_invalid_and_failing_points_are_rows(sweep_file):
    table = shardsim.load(sweep_file)
    assert list(table["error"].str.contains("tape")) == [False, False, True] * 3
    assert table["verdict"][0] == "fails"
    assert table["fits"][7]


def test_dask_workers_give_the_same_table_without_the_files(job, tmp_path, monkeypatch):
    for name, layers in (("small.json", 2), ("large.json", 3)):
        (tmp_path / name).write_text(json.dumps(job["model"] | {"num_hidden_layers": layers}))
    vary = {"model": ["small.json", "large.json"], **VARY}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        monkeypatch.chdir(tmp_path)  # The workers stay behind, where those paths lead nowhere.
        remote = shardsim.sweep(job, vary, executor=client.get_executor(), csv="remote.csv")
    pd.testing.assert_frame_equal(remote, shardsim.sweep(job, vary, csv="local.csv"))
    assert remote["parameters"].nunique() == 2
    assert Path("remote.csv").read_text() == Path("local.csv").read_text()


def test_a_sweep_on_an_executor_that_breaks_is_resumed(job, tmp_path):
    class Breaking(ThreadPoolExecutor):
        tasks = 0

        def submit(self, function, *arguments):
            self.tasks += 1
            if self.tasks == 6:
                return super().submit(lambda: time.sleep(0.5) or 1 / 0)
            return super().submit(function, *arguments)

    path = tmp_path / "s.h5"
    with Breaking(1) as pool, pytest.raises(ZeroDivisionError):
        shardsim.sweep(job, VARY, executor=pool, output=path)
    with Breaking(1) as pool, pytest.warns(UserWarning, match="resuming with 5 of 6"):
        resumed = shardsim.sweep(job, VARY, executor=pool, output=path, resume=True)
    assert pool.tasks == 1
    pd.testing.assert_frame_equal(resumed, shardsim.sweep(job, VARY))


def test_a_run_without_timelines_has_the_same_summary(job):
    quick = shardsim.run(job, timelines=False)
    assert quick.summary == shardsim.run(job).summary
    assert quick["fits"]
    assert quick.timeline().empty


def test_other_threads_run_during_a_simulation():
    """With forced switches turned off, this thread can wake only where the GIL is released."""
    job = make_job(FAILING, {"set": {"workload.grad_accum": 16}})
    started, finished = threading.Event(), threading.Event()

    def simulate():
        started.set()
        job.run(False, True, "", "")
        finished.set()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(simulate)
            started.wait()
            assert not finished.is_set()
    finally:
        sys.setswitchinterval(interval)
    assert finished.is_set()


def test_threads_can_write_results_at_once(job):
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(shardsim.run, [job] * 8))
    assert all(run.memory().equals(runs[0].memory()) for run in runs)


def test_ctrl_c_ends_a_sweep(job, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        shardsim.sweep(job, {"workload.seq_len": "1..100000"}, output=tmp_path / "s.h5")
    assert not (tmp_path / "s.h5").exists()


def test_advice_applies():
    assert not shardsim.run(FAILING).summary["fits"]
    best = shardsim.advise(FAILING).iloc[0]
    applied = shardsim.run(FAILING, set=best["set"]).summary
    assert applied["fits"]
    assert applied["step_time_s"] == best["step_time_s"]


def test_a_plan_row_applies(plan_file, job):
    table = shardsim.load(plan_file)
    row = table[table["frontier"]].iloc[0]
    scenario = {"model": job["model"], "workload": {"seq_len": 1024, "global_batch": 32}}
    step = shardsim.run(scenario, set=row["set"]).summary["step_time_s"]
    assert row["hours"] == pytest.approx(1e9 / (32 * 1024) * step / 3600, rel=1e-4)


def test_the_largest_batch_fits_and_the_next_does_not(job):
    size = shardsim.largest(job, "batch")["largest"]
    for batch, fits in ((size, True), (size + 1, False)):
        assert shardsim.run(job, set={"workload.micro_batch": batch}).summary["fits"] is fits


def test_an_absent_hub_config_is_fetched_once(job, tmp_path, monkeypatch):
    asked = []

    def download(name, file):
        asked.append((name, file))
        folder = tmp_path / "models--acme--tiny" / "snapshots" / "0"
        folder.mkdir(parents=True)
        (folder / file).write_text(json.dumps(job["model"]))

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for _ in range(2):
        fetched = shardsim.run(job, model="acme/tiny").summary
        assert fetched["parameters"] == shardsim.run(job).summary["parameters"]
    assert asked == [("acme/tiny", "config.json")]


def test_the_command_says_when_a_config_cannot_be_fetched(command, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    done = command("run", "--model", "acme/tiny", "--cluster", "dgx-a100", status=2, **offline)
    assert "could not be fetched" in done.stderr


def test_the_package_is_typed_and_has_the_projects_version():
    assert resources.files("shardsim").joinpath("py.typed").is_file()
    project = (Path(__file__).parents[2] / "pyproject.toml").read_text()
    assert f'\nversion = "{shardsim.__version__}"\n' in project


def test_an_empty_plan_has_the_columns_and_types_of_any_other(plan_file):
    with pytest.warns(UserWarning, match="nothing fits"):
        table = shardsim.plan(
            model="gpt2",
            cluster={"gpu": {"base": "T4-16GB", "memory": "512 MiB"}},
            tokens=1e9,
            global_batch=1,
            max_gpus=1,
        )
    assert table[table["frontier"]][["machine", "hours_high"]].empty
    columns = ["frontier", "fits", "hours", "world_size"]
    assert table[columns].dtypes.equals(shardsim.load(plan_file)[columns].dtypes)


def test_a_plan_takes_what_the_command_takes(job):
    table = shardsim.plan(
        model=job["model"],
        tokens="1B",
        global_batch=2,
        machines="dgx-a100, dgx-h100",
        world_sizes="1,2",
        exhaustive=True,
        set={"workload.checkpointing": "full", "strategy.framework": "fsdp2"},
    )
    assert set(table["machine"]) == {"dgx-a100", "dgx-h100"}
    assert table["settings"].str.contains("FSDP2.*full checkpointing").all()


def test_set_wins_over_the_sweep_block(job):
    scenario = {**job, "sweep": {"cluster.nodes": [1, 2], "workload.seq_len": [64, 128]}}
    table = shardsim.sweep(scenario, set={"cluster.nodes": 3})
    assert list(table["world_size"]) == [24, 24]


def test_an_output_does_not_replace_the_scenario(job, tmp_path):
    path = tmp_path / "job.json"
    path.write_text(json.dumps(job))
    with pytest.raises(shardsim.InputError, match="would replace"):
        shardsim.run(path, trace=path)
    with pytest.raises(shardsim.InputError, match="would replace"):
        shardsim.sweep(path, {"cluster.nodes": [1]}, csv=path)
    assert json.loads(path.read_text()) == job
