"""Programs and files from every release still work. See tests/fixtures/README.md."""

import csv
import json
import shutil

import pytest
import releases
import yaml

each_release = pytest.mark.parametrize("release", releases.RELEASES, ids=lambda path: path.name)


def test_a_release_is_recorded():
    assert releases.RELEASES


@each_release
def test_no_flag_key_or_preset_is_gone(shardsim, release):
    then = releases.recorded(release)
    now = {
        "flags": releases.flags(shardsim.path),
        "scenario keys": releases.schema_keys(json.loads(shardsim("list", "schema").stdout)),
        **shardsim.json("list"),
    }
    for kind in then.keys() & now.keys():
        assert releases.missing(then[kind], now[kind]) == [], kind


@each_release
def test_every_command_keeps_its_status_and_its_outputs(shardsim, release):
    folder = shutil.copytree(release, shardsim.folder / "release")
    then = releases.recorded(release)
    for line, status in releases.commands(release).items():
        done = releases.run_line(shardsim.path, line, folder)
        assert done.returncode == status, (line, done.stderr)
        if line in then:
            now = releases.outputs(line, done.stdout, folder)
            assert releases.missing(then[line], now) == [], line


def settings(document, path=""):
    if not isinstance(document, dict):
        return {path: document}
    found = {}
    for key, value in document.items():
        found |= settings(value, f"{path}.{key}")
    return found


@each_release
@pytest.mark.parametrize("name", ["shown.yaml", "shown-inlined.yaml", "chosen.yaml"])
def test_a_written_scenario_keeps_every_setting(shardsim, release, name):
    written = settings(yaml.safe_load((release / name).read_text(encoding="utf-8")))
    # `show` makes the paths of files absolute.
    shown = shardsim("show", name, "--json", cwd=release).stdout.replace(f"{release}/", "")
    now = settings(json.loads(shown))
    assert {key: now.get(key) for key in written} == written
    assert shardsim.json("run", name, cwd=release)["step_time_s"] > 0


@each_release
def test_written_topologies_open_and_calibrated_constants_apply(shardsim, release):
    def step_time(cluster):
        arguments = ("run", "--model", "graph.yaml", "--cluster", cluster)
        return shardsim.json(*arguments, cwd=release)["step_time_s"]

    assert step_time("imported.yaml") > 0
    assert step_time("calibrated.yaml") != step_time("dgx-a100")


@each_release
def test_an_interrupted_sweep_is_resumed_or_left_whole(shardsim, release):
    """A journal's rows hold only for the version that simulated them."""
    folder = shutil.copytree(release, shardsim.folder / "release")
    done = releases.run_line(
        shardsim.path, "sweep sweep.yaml --csv interrupted.csv --resume", folder
    )
    if done.returncode == 0:
        rows = [
            list(csv.reader((folder / name).read_text(encoding="utf-8").splitlines()))
            for name in ("interrupted.csv", "sweep.csv")
        ]
        assert len(rows[0]) == len(rows[1])
    else:
        assert "leave out --resume" in done.stderr
        journal = "interrupted.csv.partial"
        assert (folder / journal).read_bytes() == (release / journal).read_bytes()


@pytest.mark.parametrize("value", ["auto", "2", "[true]"])
@pytest.mark.parametrize("option", ["round_robin_gradients", "memory_efficient_linear"])
def test_an_option_takes_any_value_as_it_did_in_0_1_0(shardsim, option, value):
    job = ["--model=gpt2", "--cluster=dgx-a100", "--set=strategy.framework=deepspeed"]
    key = f"strategy.options.{option}"
    odd = shardsim.json("run", *job, f"--set={key}={value}")
    assert f"{key} is neither true nor false; ignored" in odd["warnings"]
    assert odd["step_time_s"] == shardsim.json("run", *job)["step_time_s"]
