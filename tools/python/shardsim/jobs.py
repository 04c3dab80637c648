"""From Python values to a job of the extension."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypedDict

from shardsim import _core
from shardsim.errors import InputError

PathLike = str | os.PathLike[str]
Document = PathLike | Mapping[str, Any]


class Sources(TypedDict, total=False):
    """What amends a scenario, as the command's flags of the same names do."""

    model: Document | None
    cluster: Document | None
    accelerate: Document | None
    deepspeed: Document | None
    launch: str | None
    requirements: PathLike | None
    set: Mapping[str, Any] | None


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's and pandas' arrays and scalars.
        return value.tolist()
    if hasattr(value, "to_dict"):  # A transformers config.
        return value.to_dict()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"a scenario cannot hold a {type(value).__name__}: {value!r}")


def to_json(value: object) -> str:
    return json.dumps(value, default=_plain)


def make_job(scenario: Document | None, sources: Sources) -> _core.Job:
    known = list(Sources.__annotations__)
    if unknown := [name for name in sources if name not in known]:
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}; scenario keys go in set=")
    os.environ.setdefault("SHARDSIM_PYTHON", sys.executable)  # Traces a model on its first use.
    given = {"scenario": scenario, **dict.fromkeys(known), **sources}
    return _core.Job(to_json(given | {"set": given["set"] or {}}))


def models_named(job: _core.Job, vary: Mapping[str, Any]) -> list[object]:
    """The job's model, and any that a sweep puts in its place."""
    document = json.loads(job.document())
    block = document.get("sweep")
    varied = {**(block if isinstance(block, dict) else {}), **json.loads(to_json(vary))}
    others = varied.get("model")
    models = [document.get("model"), *(others if isinstance(others, list) else [others])]
    return [model.get("base") if isinstance(model, dict) else model for model in models]


def fetch_configs(models: Iterable[object], scenario: object) -> None:
    """Puts the config.json of each `org/name` in the Hugging Face cache, unless it is known."""
    folders = [
        Path(),
        *([Path(scenario).parent] if isinstance(scenario, str | os.PathLike) else []),
    ]
    for name in models:
        if not isinstance(name, str) or not _core.is_absent_hub_model(name):
            continue
        if any((folder / name).exists() for folder in folders):
            continue
        import huggingface_hub  # Slow to import, and seldom needed.

        try:
            huggingface_hub.hf_hub_download(name, "config.json")
        except Exception as error:  # Its network errors have no common base across versions.
            if _core.resembles_catalogue_model(name):
                continue
            reason = str(error).strip().split("\n")[0]
            raise InputError(
                f"model: '{name}' is no file, and its config.json could not be fetched from the "
                f"Hugging Face Hub ({reason}); check the name, log in with `hf auth login` if the "
                "model is gated, or give the path of a config.json"
            ) from error
