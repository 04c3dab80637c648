"""The simulator gives the programs, figures and messages on record. See README.md."""

import difflib
import itertools

import golden_record as record
import pytest
from golden_programs import PROGRAMS

UPDATE = "If the change is meant, run tools/goldens/update"


@pytest.fixture(scope="module")
def results():
    return record.summaries()


def require_text(path, found, remedy):
    recorded = path.read_text(encoding="utf-8")
    if found != recorded:
        changes = difflib.unified_diff(
            recorded.splitlines(), found.splitlines(), path.name, "found", lineterm="", n=2
        )
        pytest.fail("\n".join([*itertools.islice(changes, 60), remedy]), pytrace=False)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_is_the_recorded_one(name):
    require_text(record.HERE / f"programs/{name}.txt", record.program_text(name), UPDATE)


def test_no_figure_has_moved(results):
    recorded = record.recorded_rows()
    assert list(results) == list(recorded), UPDATE
    moved = []
    for name, summary in results.items():
        found = record.row(summary)
        columns = [column for column in record.COLUMNS if found[column] != recorded[name][column]]
        changes = [
            f"{column} changed"
            if column in record.DIGESTS
            else f"{column} {recorded[name][column]} -> {found[column]}"
            for column in columns
        ]
        if changes:
            moved.append(f"{name}: {summary.get('error') or ', '.join(changes)}")
    if moved:
        heading = f"{len(moved)} of {len(results)} scenarios moved:"
        advice = f"`tools/goldens/update --print NAME` prints a scenario. {UPDATE}"
        pytest.fail("\n".join([heading, *moved[:40], advice]), pytrace=False)


def test_the_wording_is_the_recorded_one(results):
    require_text(record.WORDING, record.wording_text(results), f"{UPDATE} --wording")


def test_the_scenarios_reach_every_outcome(results):
    def outcomes(path):
        return {record.look_up(summary, path) for summary in results.values()} - {None}

    assert outcomes("verdict") == {"fits", "marginal", "fails", "refused"}
    assert outcomes("oom.device") == {"gpu", "host", "nvme"}
    assert outcomes("oom.phase") >= {"init", "forward", "backward", "optimizer"}
    assert outcomes("peak_phase") >= {"eval", "checkpoint", "generate"}
    assert max(outcomes("alloc_retries")) > 0
    refused = [name for name, summary in results.items() if "error" in summary]
    assert [name for name in refused if not name.startswith("mismatch-")] == []
