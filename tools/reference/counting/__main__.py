"""Measures the records on standard input. tools/reference/measure.py starts it.

Each record runs in a forked process, as one rank of its job.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import sys
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from typing import Any

LIBRARIES = ("torch", "transformers", "peft", "accelerate", "deepspeed")


def import_libraries() -> None:
    """Once, before the forks, and in this order: the others look for the device as they load."""
    os.environ.update(DS_ACCELERATOR="cpu", TORCHDYNAMO_DISABLE="1", HF_DEACTIVATE_ASYNC_LOAD="1")
    warnings.filterwarnings("ignore")
    import torch

    import reference.counting.operators

    # DeepSpeed 0.16 and before compile TorchScript as they load, which later PyTorch lacks.
    torch.jit.script = lambda function, *_args, **_kwargs: function
    import deepspeed
    import transformers

    import reference.counting.with_trainer  # noqa: F401

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    deepspeed.utils.logger.setLevel("ERROR")


def measure(record: dict[str, Any], rank: int) -> dict[str, Any]:
    from reference.counting import collectives, with_pytorch
    from reference.counting.loop import Loop
    from reference.counting.meter import Meter
    from reference.counting.operators import SkipHostArithmetic
    from reference.counting.settings import Settings
    from reference.counting.with_deepspeed import with_deepspeed
    from reference.counting.with_trainer import run_trainer

    settings = Settings(record)
    if settings.framework != "single":
        os.environ.update(
            RANK=str(rank),
            WORLD_SIZE=str(settings.world_size),
            LOCAL_RANK=str(rank % settings.ranks_in_node),
            MASTER_ADDR="localhost",  # The libraries require these two, and nothing connects.
            MASTER_PORT="0",
        )
        collectives.start(rank, settings.world_size)
    if "--live" in sys.argv or "--trace" in sys.argv:
        print(f"== {record['id']}", file=sys.stderr)
    meter = Meter(*(flag in sys.argv for flag in ("--trace", "--live", "--calls")))
    wrappers = {
        "single": with_pytorch.with_ddp,
        "ddp": with_pytorch.with_ddp,
        "fsdp1": with_pytorch.with_fsdp1,
        "fsdp2": with_pytorch.with_fsdp2,
        "deepspeed": with_deepspeed,
    }
    with SkipHostArithmetic():
        if settings.trainer == "transformers":
            run_trainer(settings, meter)
        elif settings.trainer == "trl":
            from reference.counting.with_trl import run_trl

            run_trl(settings, meter)
        elif settings.trainer == "none":
            Loop(settings, wrappers[settings.framework](settings), meter).run()
        else:
            raise ValueError(f"cannot measure the trainer {settings.trainer}")
    return meter.figures(
        settings.ranks_in_node, has_scratch=settings.workload["attention"] == "eager"
    )


def measure_rank(record: dict[str, Any], rank: int) -> dict[str, Any] | None:
    try:
        return measure(record, rank)
    except Exception:  # noqa: BLE001 (one bad record should not lose the rest)
        print(f"{record['id']} cannot be measured:", file=sys.stderr)
        traceback.print_exc(limit=-6)
        return None


def measure_ranks(record: dict[str, Any]) -> dict[str, Any] | None:
    """With several ranks, each figure is the largest of theirs."""
    ranks = record.get("oracle", {}).get("rank", 0)
    results = []
    for rank in ranks if isinstance(ranks, list) else [ranks]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            if not (result := process.submit(measure_rank, record, rank).result()):
                return None
        results.append(result)
    figures = [result["measured"] for result in results]
    largest = {name: max(each.get(name, 0) for each in figures) for name in figures[0]}
    software = {name: version(name).partition("+")[0] for name in LIBRARIES}
    if record["scenario"].get("software", {}).get("trainer") == "trl":
        software["trl"] = version("trl")
    return record | results[0] | {"measured": largest, "software": software}


def main() -> int:
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The libraries print on standard output.
    import_libraries()
    status = 0
    for line in sys.stdin.readlines():
        if record := measure_ranks(json.loads(line)):
            print(json.dumps(record), file=output, flush=True)
        else:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
