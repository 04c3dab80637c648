"""Traces what the executable asks for: one JSON object on standard input.

`output` is the file to write. The model is a `function` in a `file`, or a `config` with its `name`,
or a `name` on the Hugging Face Hub. The other keys are optional:
`code` (where a model's own code lies, if it may run), `head`,
`attention`, `precisions`, `length` and `target_length`.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import re
import runpy
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from shardsim.errors import InputError
from shardsim.tracing.fake_tensors import fake_tensors
from shardsim.tracing.from_module import from_module
from shardsim.tracing.graph import assemble, variants_of
from shardsim.tracing.subject import Subject
from shardsim.tracing.variants import PRECISIONS, Traced, Variant, trace_variant

# Workers inherit it as they fork, since it holds functions that cannot be sent to them.
subject: Subject


def from_function(file: str, name: str) -> Subject:
    sys.path.insert(0, str(Path(file).parent))
    function = runpy.run_path(file, run_name=Path(file).stem).get(name)
    if not callable(function):
        raise InputError(f"{file} has no function {name!r}")
    with fake_tensors():
        made = function()
    if not isinstance(made, tuple) or len(made) not in (2, 3):
        raise InputError(f"{name}() must return (module, example_inputs), and may add a loss")
    return from_module(*made)


def download_config(hub_id: str) -> Any:
    import huggingface_hub

    try:
        return json.loads(Path(huggingface_hub.hf_hub_download(hub_id, "config.json")).read_bytes())
    except Exception as error:  # Its network errors have no common base across versions.
        raise InputError(
            "it is no file, and its config.json could not be fetched from the Hugging Face Hub; "
            "check the name, or give the path of a config.json"
        ) from error


def subject_of(request: dict[str, Any]) -> Subject:
    if "function" in request:
        return from_function(request["file"], request["function"])
    name = request["name"]
    config = request.get("config") or download_config(name)
    if "model_type" not in config:
        from shardsim.tracing.from_diffusers import from_diffusers

        return from_diffusers(config, name)
    from shardsim.tracing.from_transformers import from_transformers

    return from_transformers(
        config, name, request.get("code"), request.get("head"), request.get("target_length", 0)
    )


def explain(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    if isinstance(error, ModuleNotFoundError):
        return InputError(f"{sys.executable} lacks {error.name}; install it there")
    if isinstance(error, PermissionError):
        return InputError(f"cannot write {error.filename}; the cache is under XDG_CACHE_HOME")
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [f for f in frames if not {"torch", "shardsim"} & {*Path(f.filename).parts[-4:]}]
    place = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    reason = str(error).strip().partition("\n")[0]
    return InputError(
        f"the model does not run on fake tensors: {type(error).__name__}{place}: {reason}"
    )


def trace_in_worker(variant: Variant, length: int) -> Traced:
    try:
        return trace_variant(subject, variant, length)
    except Exception as error:
        raise explain(error) from error


def main() -> int:
    global subject
    # JSON has no infinity, so a config's arrives as text.
    request = json.loads(
        re.sub(r'{"__float__": ?"Infinity"}|"Infinity"', "Infinity", sys.stdin.read())
    )
    length = request.get("length", 0)
    warnings.simplefilter("ignore")
    try:
        subject = subject_of(request)
        precisions = request.get("precisions") or list(PRECISIONS)
        variants = variants_of(subject, precisions, request.get("attention"))
        workers = min(len(variants), len(os.sched_getaffinity(0)))
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
            traced = list(pool.map(trace_in_worker, variants, [length] * len(variants)))
        Path(request["output"]).parent.mkdir(parents=True, exist_ok=True)
        assemble(subject, traced, length).save(request["output"])
    except Exception as error:  # noqa: BLE001 (the model's code may raise anything)
        print(explain(error), file=sys.stderr)
        return 2
    return 0
