"""The simulator is as accurate as docs/accuracy.md says."""

import json
import re

import pytest
import yaml

METRICS = [
    "step_time_s",
    "peak_allocated_gib",
    "peak_reserved_gib",
    "peak_device_gib",
    "fits",
    "fails",
]

# The columns of the table in docs/frameworks.md, each with its bound.
FRAMEWORK_FIGURES = [
    (["peak_tensor_bytes"], 0.03),
    (["job_peak_tensor_bytes"], 0.03),
    (["host_tensor_bytes"], 0.05),
    (["all_gather_bytes", "reduce_scatter_bytes", "all_reduce_bytes"], 0.03),
    (["to_device_bytes", "to_host_bytes"], 0.03),
    (["all_gather_count"], 0.05),
]


def published(root):
    """The page's first table: for each group and metric, its percentages and its count."""
    page = (root / "docs/accuracy.md").read_text(encoding="utf-8")
    for row in re.search(r"^\| Runs \|.*\n.*\n((?:\|.*\n)+)", page, re.MULTILINE)[1].splitlines():
        group, *cells = (cell.strip() for cell in row.strip("|").split("|"))
        for metric, cell in zip(METRICS, cells, strict=True):
            if cell:
                *percents, count = map(float, re.findall(r"[\d.]+", cell))
                yield group, metric, [percent / 100 for percent in percents], count


def test_no_error_on_measured_runs_is_above_the_published_one(shardsim):
    found = shardsim.json(
        "validate", *shardsim.root.glob("scenarios/cases/measured/*.jsonl"), timeout=900
    )
    assert [check["id"] for check in found["checks"] if check["refusal"]] == []
    groups = {"all": found["all"]} | found["frameworks"]
    figures = list(published(shardsim.root))
    assert {group for group, *_ in figures} == set(groups)
    for group, metric, limits, count in figures:
        score = groups[group][metric]
        assert score["count"] == count, (group, metric)
        if "right" in score:
            assert score["right"] >= limits[0] - 1e-8, (group, metric)
        else:
            assert score["median"] <= limits[0] + 1e-8, (group, metric)
            assert score["p90"] <= limits[1] + 1e-8, (group, metric)


def test_the_headline_is_that_of_the_last_fit(shardsim):
    residuals = (shardsim.root / "topologies/constants/residuals.yaml").read_text(encoding="utf-8")
    fitted = yaml.safe_load(residuals)["step_time_left_out"]
    opening = (shardsim.root / "docs/accuracy.md").read_text(encoding="utf-8").split("![")[0]
    stated = [float(figure) for figure in re.findall(r"(\d+\.\d)%", opening)]
    assert stated == [fitted[name] for name in ("median", "p90", "offload_median", "coverage")]
    assert 75 <= fitted["coverage"] <= 85
    assert f"**{fitted['median']}%**" in (shardsim.root / "README.md").read_text(encoding="utf-8")


def test_every_public_failure_is_found_in_its_place(shardsim):
    names = ("threads", "reports", "measured/360-llama-factory", "measured/prime-rl")
    files = [shardsim.root / f"scenarios/cases/{name}.jsonl" for name in names]
    checks = shardsim.json("validate", *files)["checks"]
    exact = {"fits", "fails", "fails_where", "parameters"}
    assert exact <= {check["metric"] for check in checks}
    assert [check["id"] for check in checks if check["metric"] in exact and check["error"]] == []


@pytest.mark.parametrize("file", ["frameworks.jsonl", "frameworks-drawn.jsonl", "releases.jsonl"])
def test_the_real_frameworks_are_followed_as_closely_as_published(shardsim, file):
    page = (shardsim.root / "docs/frameworks.md").read_text(encoding="utf-8")
    row = next(line for line in page.splitlines() if line.startswith(f"| `{file}`"))
    checks = shardsim.json("validate", shardsim.root / "scenarios/cases" / file)["checks"]
    cells = re.findall(r"(\d+) of (\d+) \((\d+)%\)", row)
    for (metrics, bound), cell in zip(FRAMEWORK_FIGURES, cells, strict=True):
        close, count, largest = map(int, cell)
        errors = [abs(check["error"]) for check in checks if check["metric"] in metrics]
        assert len(errors) == count, metrics
        assert sum(error <= bound for error in errors) >= close, metrics
        assert round(100 * max(errors)) <= largest, metrics


def test_figures_that_are_not_predicted_are_named_and_left_out(shardsim):
    measured = {"fits": True, "step_time_s": None, "loss": 2.5}
    case = {"scenario": {"model": "gpt2", "cluster": "dgx-a100"}, "measured": measured}
    (shardsim.folder / "mine.jsonl").write_text(json.dumps(case))
    done = shardsim("validate", "mine.jsonl", "--json")
    assert [check["metric"] for check in json.loads(done.stdout)["checks"]] == ["fits"]
    assert "'loss'" in done.stderr
