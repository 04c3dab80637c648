"""Picture files, and the report in a browser that has no network."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import shardsim
from shardsim.pictures.parts import memory_parts, time_parts
from shardsim.pictures.plan import contenders, label_places
from shardsim.pictures.run import merged, rank_groups, thinned
from shardsim.pictures.sweep import Layout, with_efficiency, with_owners

PICTURES = {
    "run_file": {"memory", "ranks", "timeline", "time"},
    "sweep_file": {
        "memory",
        "fits",
        "step-time",
        "throughput",
        "scaling",
        "host",
        "memory-parts",
        "time-parts",
    },
    "plan_file": {"frontier"},
}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]


@pytest.mark.parametrize("result", PICTURES)
def test_plot_draws_every_picture(result, request, command, tmp_path):
    command("plot", request.getfixturevalue(result), "-o", tmp_path / "new")
    files = list((tmp_path / "new").iterdir())
    assert {file.name for file in files} == {f"{name}.png" for name in PICTURES[result]}
    assert all(file.read_bytes().startswith(b"\x89PNG") for file in files)


@pytest.mark.parametrize("result", PICTURES)
def test_charts_are_valid_vega_lite(result, request):
    charts = shardsim.charts(shardsim.load(request.getfixturevalue(result)))
    assert {name for name, chart in charts.items() if chart.to_dict(validate=True)} == PICTURES[
        result
    ]


def test_vector_formats_come_on_request(sweep_file, command, tmp_path):
    command("plot", sweep_file, "-o", tmp_path, "--format", "svg,pdf")
    assert (tmp_path / "memory.pdf").read_bytes().startswith(b"%PDF")
    drawing = (tmp_path / "memory.svg").read_text()
    for text in (
        "GPU memory needed (GiB)",
        "ZeRO-3",
        "512 tokens",
        "world size (GPUs)",
        "optimizer: cpu",
        ">capacity 2",
    ):
        assert text in drawing
    assert "png" in command("plot", sweep_file, "-o", tmp_path, "--format", "gif", status=2).stderr


def test_thinning_keeps_the_peak_the_busy_time_and_the_fullest_rank():
    random = np.random.default_rng(0)
    time, size = np.sort(random.random(50_000)), random.integers(1, 10**9, 50_000)
    memory = pd.DataFrame({"time_s": time, "allocated_bytes": size, "reserved_bytes": 10**9})
    assert len(thinned(memory)) < 1500
    assert thinned(memory)["allocated_bytes"].max() == size.max()

    spans = merged(pd.DataFrame({"stream": "compute", "start_s": time, "duration_s": 1e-5}), 1.0)
    assert len(spans) < 1500
    assert spans["duration_s"].sum() == pytest.approx(0.5)

    groups = rank_groups(pd.DataFrame({"peak_device_bytes": size, "capacity_bytes": 10**9}))
    assert len(groups) < 300
    assert size.argmax() in groups.index


def test_the_frontier_and_every_machine_are_drawn_but_no_outlier():
    choices = pd.DataFrame(
        {
            "machine": ["a", "a", "a", "a", "b"],
            "hours": [1, 2, 30, 9000, 100],
            "cost": [900, 10, 5000, 11, 40],
            "frontier": [True, True, False, False, False],
        }
    )
    assert list(contenders(choices).index) == [0, 1, 4]


def test_efficiency_is_against_the_best_point_that_fits_of_any_series():
    points = {"rate": [900, 800, 600, 40], "verdict": ["fails", "fits", "fits", "fits"]}
    table = with_efficiency(pd.DataFrame(points).assign(series=list("aaab"), panel=""))
    assert list(table["efficiency"].fillna(-1)) == [-1, 100, 75, 5]


def test_labels_keep_clear_of_points_and_of_each_other():
    assert list(label_places(pd.Series([0, 100]), pd.Series([0, 0]))) == [0, 0]
    assert list(label_places(pd.Series([0, 0]), pd.Series([18, 0]))) == [1, 0]
    assert list(label_places(pd.Series([0] * 5), pd.Series([0] * 5))) == [0, 1, 2, 3, -1]


def test_the_parts_add_up_to_the_need_and_to_the_step(sweep_file):
    table = shardsim.load(sweep_file).query("error == ''")
    assert (memory_parts(table) >= 0).all(axis=None)
    assert np.allclose(memory_parts(table).sum(axis="columns"), table["required_bytes"] / 2**30)
    assert np.allclose(time_parts(table).sum(axis="columns"), table["step_time_s"])


def test_world_size_is_the_axis_and_offload_the_colour():
    keys = ["workload.seq_len", "strategy.offload", "cluster.world_size"]
    table = pd.DataFrame(dict(zip(keys, ([1, 2, 3], ["a", "b", "b"], [8, 8, 16]), strict=True)))
    table.attrs["varied"] = keys
    assert Layout.of(table) == Layout(keys[2], [keys[1]], [keys[0]])


@pytest.mark.parametrize(
    "vary",
    [
        {"workload.precision": ["bf16", "fp32"]},
        {"workload.seq_len": [128]},
        {"workload.micro_batch": [-1, -2]},
        {
            "workload.seq_len": "8..32:8",
            "workload.micro_batch": "1..4",
            "workload.grad_accum": "1..2",
        },
        {
            "workload.seq_len": "1..70",
            "workload.micro_batch": "1..2",
            "workload.grad_accum": "1..10",
        },
    ],
)
def test_sweeps_of_any_shape_can_be_drawn(vary, tmp_path):
    model = {"model_type": "gpt2", "n_layer": 1}
    charts = shardsim.charts(shardsim.sweep(vary=vary, model=model, cluster="L4-24GB"))
    for name in {"fits", "memory"} & set(charts):
        charts[name].save(tmp_path / "chart.svg")
        assert "NaN" not in (tmp_path / "chart.svg").read_text()
    assert "fits" in charts


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def open_report(browser, command, tmp_path):
    """Opens a result's report offline. A console message, an error or a request fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 900})
    page, complaints = context.new_page(), []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(str(error)))
    page.on("request", lambda sent: sent.url.startswith("file:") or complaints.append(sent.url))

    def show(result):
        command("report", result, "-o", tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("body.drawn")
        return page

    yield show
    context.close()
    assert complaints == []


@pytest.mark.parametrize(
    ("result", "mark", "tip"),
    [
        ("run_file", "#time .mark-rect path", "compute"),
        ("sweep_file", "#memory .role-mark.mark-symbol path", "world_size 2"),
        ("plan_file", "#frontier .role-mark.mark-symbol:has(path + path) path", "dgx-"),
    ],
)
def test_charts_draw_and_answer_the_pointer(result, mark, tip, request, open_report):
    page = open_report(request.getfixturevalue(result))
    for name in PICTURES[result]:
        assert page.locator(f"#{name} .role-mark path").count() >= 2
    page.locator(mark).first.hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text(tip)


@pytest.mark.parametrize(
    ("result", "mark"),
    [
        ("sweep_file", "#memory .role-mark.mark-symbol path"),
        ("plan_file", "#frontier .role-mark.mark-symbol:has(path + path) path"),
    ],
)
def test_a_chosen_point_shows_its_parts_and_a_command_that_reruns_it(
    result, mark, request, open_report
):
    page = open_report(request.getfixturevalue(result))
    expect(page.locator("#point")).to_be_hidden()
    page.locator(mark).last.click(force=True)
    line = page.locator("#point pre").inner_text() + " --json"
    script = f'shardsim() {{ "{sys.executable}" -m shardsim "$@"; }}; {line}'
    found = json.loads(
        subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    )
    assert found["required_bytes"] in set(
        shardsim.load(request.getfixturevalue(result))["required_bytes"]
    )
    size = found["memory_bytes"]["parameters"] / 2**30
    expect(page.locator("#point tr", has_text="parameters")).to_contain_text(f"{size:.2f} GiB")
    expect(page.locator("#point")).to_contain_text("compute")


@pytest.mark.parametrize("name", ["</script><b>", "=1+1"])
def test_names_stay_text(name, open_report, tmp_path):
    layers = [{"type": "linear", "name": name, "features": 8192}]
    model = {"name": name, "input": {"shape": [8192]}, "layers": layers, "loss": "cross_entropy"}
    shardsim.run(model=model, cluster="L4-24GB", output=tmp_path / "run.h5")
    page = open_report(tmp_path / "run.h5")
    expect(page.locator("h1")).to_contain_text(name)
    expect(page.locator("#memory svg.marks")).to_contain_text(name)
    page.locator(f"#timeline path[aria-label*={json.dumps(name)}]").first.hover(force=True)
    expect(page.locator("#vg-tooltip-element")).to_contain_text(name)
    assert page.locator("b").count() == 0

    vary = {"model": [model], "workload.precision": ["bf16", name]}
    shardsim.sweep(vary=vary, model=model, cluster="L4-24GB", output=tmp_path / "sweep.h5")
    page = open_report(tmp_path / "sweep.h5")
    expect(page.locator("section > table")).to_contain_text(name)
    expect(page.locator("#fits svg.marks")).to_contain_text(name)
    assert page.locator("b").count() == 0


def test_charts_take_a_file_and_refuse_an_empty_table(sweep_file):
    assert set(shardsim.charts(str(sweep_file))) == PICTURES["sweep_file"]
    with pytest.raises(shardsim.InputError, match="no rows"):
        shardsim.charts(shardsim.load(sweep_file).iloc[:0])


def test_limits_that_differ_are_named_by_their_series():
    points = pd.DataFrame({"panel": "", "series": ["a", "b", "c"], "ram": [1, 2, 2]})
    points["ram_label"] = "RAM"
    named = with_owners(points, "ram")
    assert list(named["ram_label"]) == ["a: RAM", "b, c: RAM", "b, c: RAM"]
    assert list(named["own_limit"]) == [True, False, False]
    assert set(with_owners(points.assign(ram=1), "ram")["ram_label"]) == {"RAM"}
