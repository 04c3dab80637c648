"""Measures the records on standard input. tools/reference/measure.py starts it.

Each record runs in a forked process, as one rank of its job.
"""

from __future__ import annotations

import json
import os
import sys
import traceback
import warnings
from importlib.metadata import version
from typing import Any, TextIO

LIBRARIES = ("torch", "transformers", "peft", "accelerate", "deepspeed")


def import_libraries() -> None:
    """Once, before the forks, and in this order: the others look for the device as they load."""
    os.environ.update(DS_ACCELERATOR="cpu", TORCHDYNAMO_DISABLE="1", HF_DEACTIVATE_ASYNC_LOAD="1")
    warnings.filterwarnings("ignore")
    import torch

    import reference.counting.operators

    # DeepSpeed 0.16 and before compile TorchScript as they load, which later PyTorch lacks.
    torch.jit.script = lambda function, *_args, **_kwargs: function
    import reference.counting.with_trainer

    reference.counting.with_trainer.transformers.logging.set_verbosity_error()
    reference.counting.with_trainer.transformers.logging.disable_progress_bar()
    reference.counting.with_deepspeed.deepspeed.utils.logger.setLevel("ERROR")


def measure(record: dict[str, Any]) -> dict[str, Any]:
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
            RANK=str(settings.rank),
            WORLD_SIZE=str(settings.world_size),
            LOCAL_RANK=str(settings.rank % settings.ranks_in_node),
            MASTER_ADDR="localhost",  # The libraries require these two, and nothing connects.
            MASTER_PORT="0",
        )
        collectives.start(settings.rank, settings.world_size)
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
        elif settings.trainer == "none":
            Loop(settings, wrappers[settings.framework](settings), meter).run()
        else:
            raise ValueError(f"cannot measure the trainer {settings.trainer}")
    return meter.figures(settings.ranks_in_node)


def measure_in_child(line: str, results: TextIO) -> int:
    record = json.loads(line)
    try:
        record |= measure(record)
    except Exception:  # noqa: BLE001 (one bad record should not lose the rest)
        print(f"{record['id']} cannot be measured:", file=sys.stderr)
        traceback.print_exc(limit=-6)
        return 1
    record["software"] = {name: version(name).partition("+")[0] for name in LIBRARIES}
    print(json.dumps(record), file=results, flush=True)
    return 0


def main() -> int:
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The libraries print on standard output.
    import_libraries()
    status = 0
    for line in sys.stdin.readlines():
        if child := os.fork():
            status |= os.waitpid(child, 0)[1] != 0
        else:
            os._exit(measure_in_child(line, results))
    return status


if __name__ == "__main__":
    sys.exit(main())
