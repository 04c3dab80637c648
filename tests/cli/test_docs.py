"""The manual is true: its commands run, its links lead somewhere, and its reference is current.

In a page, a fence such as "```yaml job.yaml" is a file for the commands below it, and a fence
"```sh untested" holds commands that need hardware or a user's own files. A fence "```text"
holds lines that the command above it prints.
"""

from __future__ import annotations

import re
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*) *(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^(?:\$ )?(?:tools/|build/)?shardsim (.*)", re.MULTILINE)


@pytest.fixture
def checkout(shardsim):
    """The executable, in a folder where the checkout's data is at hand."""
    for name in ("scenarios", "models", "topologies"):
        (shardsim.folder / name).symlink_to(ROOT / name)
    return shardsim


def run_line(shardsim, arguments: str) -> str:
    done = subprocess.run(
        ["bash", "-o", "pipefail", "-c", f"{shlex.quote(str(shardsim.path))} {arguments}"],
        cwd=shardsim.folder,
        env=shardsim.environment,
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=600,
        check=False,
    )
    allowed = (0, 3) if "--require-fit" in arguments else (0,)
    assert done.returncode in allowed, f"shardsim {arguments}\n{done.stderr}"
    return done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_of_a_page_run(checkout, page):
    printed = ""
    for language, label, text in FENCE.findall(page.read_text(encoding="utf-8")):
        if "." in label:
            (checkout.folder / label).write_text(text, encoding="utf-8")
        elif language in ("sh", "bash", "console") and label != "untested":
            for arguments in COMMAND.findall(text.replace("\\\n", " ")):
                printed = run_line(checkout, arguments)
        elif language == "text":
            assert set(text.splitlines()) - {"..."} <= set(printed.splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_command_has_help_with_an_example_that_runs(checkout):
    listing = checkout("--help").stdout.partition("Subcommands:")[2].partition("Example:")[0]
    commands = re.findall(r"^  ([a-z-]+) ", listing, re.MULTILINE)
    assert {"run", "sweep", "advise", "plan", "show", "list", "import-topology"} <= set(commands)
    for command in commands:
        example = checkout(command, "--help").stdout.partition("Example:")[2]
        assert f"shardsim {command}" in example
        lines = "\n".join(map(str.strip, example.replace("\\\n", " ").splitlines()))
        for arguments in COMMAND.findall(lines):
            files = re.findall(
                r"(?<!-o )(?<!--csv )(?<!--trace )(?<!\S)\S+\.[a-z]\w+(?!\S)", arguments
            )
            # Tracing needs PyTorch, which only tests/torch has.
            if command != "trace" and all((checkout.folder / name).exists() for name in files):
                run_line(checkout, arguments)


def test_the_reference_and_the_schema_are_current(shardsim):
    remedy = "run tools/docs/update-reference"
    page = (ROOT / "docs/scenario.md").read_text(encoding="utf-8")
    assert page.endswith(shardsim("list", "keys").stdout), remedy
    assert (ROOT / "docs/scenario.schema.json").read_text() == shardsim("list", "schema").stdout, (
        remedy
    )
