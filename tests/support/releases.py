"""Describes the product's interface, for recording a release and for comparing with one.

Each description is a sorted list of texts, so that "may add but not remove" is a subset test.
tests/fixtures/README.md says what is recorded.
"""

import csv
import inspect
import json
import re
import shlex
import subprocess
from itertools import pairwise
from pathlib import Path

import h5py

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
RELEASES = sorted(path.parent for path in FIXTURES.glob("*/interface.json"))
# The keys below these are a search's findings, which a better model may change.
OPEN_MAPPINGS = {"set", "framework_options"}
KINDS = {bool: "boolean", int: "number", float: "number", str: "text"}


def recorded(release):
    return json.loads((release / "interface.json").read_text(encoding="utf-8"))


def missing(then, now):
    return sorted(set(then) - set(now))


def commands(release):
    """The command lines of commands.txt, each with its exit status."""
    lines = (release / "commands.txt").read_text(encoding="utf-8").splitlines()
    return {line[2:]: int(line[0]) for line in lines if not line.startswith("#")}


def run_line(executable, line, folder):
    return subprocess.run(
        ["bash", "-c", f"{shlex.quote(str(executable))} {line}"],
        cwd=folder,
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=False,
    )


def json_keys(value, path=""):
    """Every path into a document, and for a value that is not null, its kind."""
    if isinstance(value, list):
        return {key for item in value for key in json_keys(item, path + "[]")} | {path}
    if isinstance(value, dict):
        items = () if path.rpartition(".")[2] in OPEN_MAPPINGS else value.items()
        return {key for name, item in items for key in json_keys(item, f"{path}.{name}")} | {path}
    return {path} if value is None else {path, f"{path}: {KINDS[type(value)]}"}


def hdf5_layout(path):
    """Every group, dataset and attribute, with each dataset's kind and units."""
    layout = set()

    def visit(name, item):
        layout.update(f"{name}@{attribute}" for attribute in item.attrs)
        if isinstance(item, h5py.Dataset):
            kind = "text" if h5py.check_string_dtype(item.dtype) else "number"
            layout.add(f"{name}: {kind} {item.attrs.get('units', '')}".strip())
            return
        for key, child in item.items():  # Unlike visititems, this follows every hard link.
            visit(f"{name}/{'N' if key.isdigit() else key}", child)

    with h5py.File(path) as file:
        visit("", file)
    return layout


def outputs(line, stdout, folder):
    """The keys, columns and datasets of all that a command line printed and wrote."""
    words, found = shlex.split(line), set()
    if "--json" in words:
        for text in stdout.splitlines() if words[0] == "sweep" else [stdout]:
            found |= json_keys(json.loads(text))
    for flag, name in pairwise(words):
        if flag == "--trace":
            found |= json_keys(json.loads((folder / name).read_text(encoding="utf-8")), name)
        elif flag == "--csv":
            header = next(csv.reader((folder / name).read_text(encoding="utf-8").splitlines()))
            found |= {f"{name}: {column}" for column in header}
        elif flag in ("-o", "--output") and name.endswith(".h5") and name != "scratch.h5":
            found |= {name + entry for entry in hdf5_layout(folder / name)}
    return sorted(found)


def flags(executable):
    """Every command, and every flag of each, as `--help` lists them."""

    def help_of(*words):
        return run_line(executable, " ".join([*words, "--help"]), ".").stdout.partition("Example:")[
            0
        ]

    found = []
    for command in re.findall(r"^  ([a-z][a-z-]+) ", help_of(), re.MULTILINE):
        names = re.findall(r"^  (-\S+)", help_of(command), re.MULTILINE)
        found += [f"{command} {flag}" for flag in ",".join(names).split(",")]
    return sorted(found)


def schema_keys(schema, path=""):
    """Every dotted key of the scenario's JSON Schema, with `key=choice` for each named choice."""
    found = {f"{path}={choice}" for choice in schema.get("enum", [])}
    for form in schema.get("anyOf", []):
        found |= schema_keys(form, path)
    for name, child in schema.get("properties", {}).items():
        key = f"{path}.{name}" if path else name
        found |= {key} | schema_keys(child, key)
    return found


def python_interface(package):
    """The public names, each function's parameters with their places and defaults, and a Run's."""
    public = {name: getattr(package, name) for name in package.__all__}
    members = {f"Run.{name}": item for name, item in vars(package.Run).items() if name[0] != "_"}
    found = []
    for name, item in (public | members).items():
        found.append(name)
        if not inspect.isfunction(item):
            continue
        for place, parameter in enumerate(inspect.signature(item).parameters.values()):
            if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                found.append(f"{name}: {parameter.name} is argument {place}")
            if parameter.kind is not parameter.VAR_KEYWORD:
                found.append(f"{name}({parameter.name})")
            if parameter.default is not parameter.empty:
                found.append(f"{name}({parameter.name}={parameter.default!r})")
    return sorted(found)
