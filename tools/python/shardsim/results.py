"""Result files as pandas tables. docs/results.md gives the layout that is read here."""

from __future__ import annotations

import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from shardsim.errors import InputError

FORMAT_VERSION = 1
CHECKSUM = "_crc32"
CATEGORIES = (
    "parameters",
    "gradients",
    "optimizer",
    "activations",
    "gathered",
    "buffers",
    "workspace",
)
MODELS = ("policy", "reference", "teacher", "inference_engine")
PEAKS = ("peak_allocated_bytes", "peak_reserved_bytes", "peak_device_bytes")


@contextmanager
def damage_reported(name: str, *signs: type[Exception]) -> Iterator[None]:
    """Turns the many ways in which reading a damaged file fails into one message."""
    expected = signs or (OSError, LookupError, RuntimeError, ValueError, TypeError)
    try:
        yield
    except InputError:
        raise
    except expected as error:
        raise InputError(
            f"{name}: the file is damaged or incomplete ({error}); copy it or write it again"
        ) from error


def _column(dataset: h5py.Dataset) -> Any:
    if h5py.check_string_dtype(dataset.dtype):
        return dataset.asstr(errors="replace")[:]
    return dataset[:]


def _table(group: h5py.Group, columns: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: _column(group[name]) for name in columns})


def required_bytes(figures: Any) -> Any:
    """What a GPU needs, of a summary or a table. The first release left fragmentation out."""
    return figures["required_bytes" if "required_bytes" in figures else "needed_bytes"]


class Run:
    """One simulation. Its tables are read when they are asked for."""

    summary: dict[str, Any]
    """What `shardsim run --json` prints."""
    scenario: str
    """As `shardsim show` prints it."""

    def __init__(self, image: bytes, name: str = "result", group: str = "/") -> None:
        self._image, self._name, self._group = image, name, group
        with self._open() as root:
            self.summary = json.loads(root.attrs["summary"])
            self.scenario = str(root.attrs.get("scenario", root.file.attrs["scenario"]))
            self.model = str(root.attrs["model"])
            self.cluster = str(root.attrs["cluster"])
            self.job = str(root.attrs.get("job", ""))
            self.counts = str(root.attrs["counts"])
            self.reported_step = int(root.attrs["reported_step"])

    def __getitem__(self, key: str) -> Any:
        """A figure of the summary."""
        return self.summary[key]

    def __repr__(self) -> str:
        return (
            f"<shardsim.Run of {self.model} on {self.cluster}: {self.summary['verdict']}, "
            f"{required_bytes(self.summary) / 2**30:.1f} GiB, "
            f"{self.summary['step_time_s']:.3g} s a step>"
        )

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """One row for each rank: its peaks, capacity, step time, node and class."""
        columns = [*PEAKS, "capacity_bytes", "step_time_s", "node", "class"]
        return self._read("ranks", columns).rename_axis("rank")

    @cached_property
    def nodes(self) -> pd.DataFrame:
        """One row for each node: the peaks and capacities of its RAM and its disks."""
        columns = [
            f"{space}_{what}_bytes" for space in ("host", "nvme") for what in ("peak", "capacity")
        ]
        return self._read("nodes", columns).rename_axis("node")

    def timeline(self, rank: int = 0) -> pd.DataFrame:
        """The kernels and transfers of a rank."""
        columns = ["start_s", "duration_s", "stream", "kind", "name", "step"]
        return self._read(f"{self._class_of(rank)}/timeline", columns)

    def memory(self, rank: int = 0) -> pd.DataFrame:
        """A rank's memory over the whole job, by category, and by model if it has several."""
        group = f"{self._class_of(rank)}/memory"
        with self._open() as root:
            models = MODELS if "policy_bytes" in root[group] else ()
        names = ("allocated", "reserved", *CATEGORIES, *models)
        return self._read(group, ["time_s", *(f"{name}_bytes" for name in names)])

    def phases(self, rank: int = 0) -> pd.DataFrame:
        """When a rank was in each phase."""
        return self._read(f"{self._class_of(rank)}/phases", ["name", "start_s", "end_s"])

    def _class_of(self, rank: int) -> str:
        if not 0 <= rank < len(self.ranks):
            raise IndexError(f"there is no rank {rank}; the job has {len(self.ranks)}")
        return f"classes/{self.ranks['class'].iloc[rank]}"

    def _read(self, group: str, columns: list[str]) -> pd.DataFrame:
        with self._open() as root:
            return _table(root[group], columns)

    @contextmanager
    def _open(self) -> Iterator[h5py.Group]:
        with damage_reported(self._name), h5py.File(io.BytesIO(self._image)) as file:
            yield file[self._group]


def _verify_texts(group: h5py.Group) -> None:
    """Files of the first release have no checksums of their attributes."""
    for key in group.attrs:
        if key.endswith(CHECKSUM):
            name = key.removesuffix(CHECKSUM)
            if zlib.crc32(group.attrs[name].encode(errors="surrogateescape")) != group.attrs[key]:
                raise ValueError(f"its {name} does not match its checksum")


def _check(file: h5py.File, name: str) -> None:
    if str(file.attrs.get("format")) != "shardsim":
        raise InputError(
            f"{name}: this HDF5 file is not a shardsim result; "
            "write one with `shardsim run`, `sweep` or `plan` and -o"
        )
    if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"{name}: format_version is {version}, newer than the {FORMAT_VERSION} that this "
            f"shardsim reads; upgrade to shardsim {file.attrs.get('version', '')} or later"
        )

    def verify_checksums(_path: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            item[()]
        elif isinstance(item, h5py.Group):
            _verify_texts(item)

    _verify_texts(file)
    file.visititems(verify_checksums)


def _study(file: h5py.File, kind: str) -> pd.DataFrame:
    group = file[kind]
    table = _table(group, json.loads(group.attrs["columns"]))
    if kind == "plan" and "set" in table:
        table["set"] = table["set"].map(json.loads)
    table.attrs = {
        key: value
        for key, value in group.attrs.items()
        if key != "columns" and not key.endswith(CHECKSUM)
    }
    table.attrs.update(
        kind=kind,
        scenario=str(file.attrs["scenario"]),
        varied=json.loads(group.attrs.get("varied", "[]")),
    )
    return table


def from_image(image: bytes, name: str, point: int | None = None) -> Run | pd.DataFrame:
    """As `load`, from the bytes of a file."""
    if not image.startswith(b"\x89HDF\r\n\x1a\n"):
        raise InputError(
            f"{name}: this is not an HDF5 file; give one that `shardsim run`, `sweep` or `plan` "
            "wrote with -o"
        )
    with damage_reported(name), h5py.File(io.BytesIO(image)) as file:
        _check(file, name)
        if point is not None:
            if f"points/{point}" not in file:
                raise InputError(
                    f"{name}: it holds no timelines of a point {point}; "
                    "a sweep keeps them with --timelines"
                )
            return Run(image, name, f"points/{point}")
        for kind in ("sweep", "plan"):
            if kind in file:
                return _study(file, kind)
        return Run(image, name)


def load(path: str | os.PathLike[str], *, point: int | None = None) -> Run | pd.DataFrame:
    """Reads a result file: a `Run`, or the table of a sweep or a plan.

    With `point`, gives that point of a sweep that kept its timelines.
    """
    try:
        image = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"{os.fspath(path)}: cannot read it: {error.strerror}") from error
    return from_image(image, os.fspath(path), point)
