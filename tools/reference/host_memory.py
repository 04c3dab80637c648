#!/usr/bin/env python3
"""Measure, on real files, the host memory of importing the libraries, loading and saving.

    tools/reference/host_memory.py [TRANSFORMERS_VERSION]

It prints private and file-backed resident memory, as /proc/self/status gives them.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path[0] = str(Path(__file__).resolve().parents[1])

from reference.environments import NEWEST, environment

SHAPE = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 14,
         "num_attention_heads": 16, "vocab_size": 16000}  # fmt: skip


def resident() -> dict[str, int]:
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return {words[0][:-1]: int(words[1]) << 10 for words in lines if words[-1] == "kB"}


def report_process(after: str) -> None:
    now = resident()
    print(f"{after}: {now['RssAnon'] >> 20} MiB private, {now['RssFile'] >> 20} MiB file-backed")


def report_growth(what: str, parameters: int, action: Callable[[], Any]) -> None:
    """Runs `action` in a forked process, so that each starts from the same state."""

    def child() -> None:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, _result, after = resident(), action(), resident()
        private, mapped, peak = (
            (after[key] - before[key]) / parameters for key in ("RssAnon", "RssFile", "VmHWM")
        )
        print(
            f"{what}: {private:.2f} private, {mapped:.2f} file-backed, peak {peak:.2f} bytes each"
        )

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()


def measure() -> None:
    import torch

    report_process("torch")
    import deepspeed  # noqa: F401
    import peft  # noqa: F401
    from transformers import LlamaConfig, LlamaForCausalLM, Trainer, __version__  # noqa: F401

    report_process("with Trainer, peft and DeepSpeed")
    model = LlamaForCausalLM(LlamaConfig(**SHAPE)).bfloat16()
    count = sum(weight.numel() for weight in model.parameters())
    dtype_argument = "torch_dtype" if __version__.startswith("4.") else "dtype"
    with tempfile.TemporaryDirectory() as folder:

        def load(dtype: torch.dtype) -> Any:
            loaded = LlamaForCausalLM.from_pretrained(folder, **{dtype_argument: dtype})
            return loaded, [weight.data.view(-1)[::512].sum() for weight in loaded.parameters()]

        report_growth("saving bf16", count, lambda: model.save_pretrained(folder))
        report_growth("loading it as bf16", count, lambda: load(torch.bfloat16))
        report_growth("loading it as fp32", count, lambda: load(torch.float32))


if __name__ == "__main__":
    if sys.argv[1:] == ["--inside"]:
        measure()
    else:
        chosen = environment(
            NEWEST | dict(zip(["transformers"], sys.argv[1:], strict=False)), False
        )
        variables = os.environ | chosen.variables | {"DS_ACCELERATOR": "cpu"}
        os.execve(chosen.python, [str(chosen.python), "-u", __file__, "--inside"], variables)
