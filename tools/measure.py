#!/usr/bin/env python3
"""Time kernels, copies and collectives on this machine, for `shardsim calibrate --timings`.

    python tools/measure.py -o timings.csv                        # one GPU
    torchrun --nproc-per-node 8 tools/measure.py -o timings.csv   # and collectives

It needs only PyTorch and about 4 GiB of GPU memory.
"""

from __future__ import annotations

import argparse
import csv
import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
import torch.distributed as dist
from torch.nn.functional import linear, scaled_dot_product_attention

Row = dict[str, object]
COLUMNS = ["op", "dtype", "m", "n", "k", "batch", "seq", "heads", "head_dim", "causal"]
COLUMNS += ["bytes", "ranks", "nodes", "time_us"]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
MIB = 2**20


class Bench:
    """Sizes are divided by `shrink`, so that a trial run ends at once."""

    def __init__(self, device: torch.device, shrink: int) -> None:
        self.device, self.shrink = device, shrink
        ampere = device.type == "cpu" or torch.cuda.get_device_capability(device)[0] >= 8
        self.half = "bf16" if ampere else "fp16"

    def wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def time_us(self, work: Callable[[], object], calls: int = 10) -> float:
        """The median of three batches of calls, after one that warms up."""
        batches = []
        for _ in range(4):
            self.wait()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            self.wait()
            batches.append((time.perf_counter() - start) / calls)
        return round(statistics.median(batches[1:]) * 1e6, 3)

    def random(self, *shape: int, dtype: str) -> torch.Tensor:
        """Random values: a GPU draws less power on zeros, and runs faster."""
        return torch.randn(shape, device=self.device, dtype=DTYPES[dtype])

    def matmuls(self) -> Iterator[Row]:
        layers = [(1024, 1024), (4096, 1024), (4096, 4096), (14336, 4096), (4096, 14336)]
        for dtype, tokens in [(self.half, 2048), (self.half, 8192), ("fp32", 2048)]:
            for layer in layers:
                m, n, k = (size // self.shrink for size in (tokens, *layer))
                work = partial(
                    linear, self.random(m, k, dtype=dtype), self.random(n, k, dtype=dtype)
                )
                yield {
                    "op": "gemm",
                    "dtype": dtype,
                    "m": m,
                    "n": n,
                    "k": k,
                    "time_us": self.time_us(work),
                }

    def attention(self) -> Iterator[Row]:
        for batch, tokens, head_dim in [
            (16, 1024, 64),
            (8, 2048, 128),
            (4, 4096, 64),
            (2, 8192, 128),
        ]:
            seq, heads = tokens // self.shrink, 16
            inputs = [
                self.random(batch, heads, seq, head_dim, dtype=self.half).requires_grad_()
                for _ in "qkv"
            ]
            forward = partial(scaled_dot_product_attention, *inputs, is_causal=True)
            output = forward()
            backward = partial(
                torch.autograd.grad, output, inputs, torch.randn_like(output), retain_graph=True
            )
            row = {
                "dtype": self.half,
                "batch": batch,
                "seq": seq,
                "heads": heads,
                "head_dim": head_dim,
                "causal": 1,
            }
            yield {**row, "op": "attn_fwd", "time_us": self.time_us(forward)}
            yield {**row, "op": "attn_bwd", "time_us": self.time_us(backward)}

    def memory_bound(self) -> Iterator[Row]:
        for tokens in (16384, 32768):
            x = self.random(tokens // self.shrink, 4096, dtype=self.half)
            y, row = torch.randn_like(x), torch.randn_like(x[0])
            for op, work, passes in [
                ("pointwise", partial(torch.add, x, y), 3),
                ("strided", partial(torch.mul, x, row), 2),
                ("reduction", partial(torch.softmax, x, -1), 2),
            ]:
                yield {"op": op, "bytes": passes * x.nbytes, "time_us": self.time_us(work)}

    def copies(self) -> Iterator[Row]:
        for size in (64 * MIB // self.shrink, 256 * MIB // self.shrink):
            gpu = torch.ones(size, dtype=torch.uint8, device=self.device)
            for suffix, pinned in [("", self.device.type == "cuda"), ("_pageable", False)]:
                host = torch.ones(size, dtype=torch.uint8, pin_memory=pinned)
                for op, work in [
                    ("upload", partial(gpu.copy_, host)),
                    ("download", partial(host.copy_, gpu)),
                ]:
                    yield {"op": op + suffix, "bytes": size, "time_us": self.time_us(work, calls=3)}

    def host_work(self) -> Iterator[Row]:
        threads = torch.get_num_threads()
        torch.set_num_threads(len(os.sched_getaffinity(0)))  # torchrun leaves each rank one.
        weights = torch.randn(64 * MIB // self.shrink)
        weights.grad = torch.randn_like(weights)
        add = partial(weights.add_, weights.grad)
        yield {
            "op": "host_stream",
            "bytes": 3 * weights.nbytes,
            "time_us": self.time_us(add, calls=2),
        }
        step = torch.optim.AdamW([weights], fused=True).step
        yield {
            "op": "host_fused_adam",
            "bytes": 7 * weights.nbytes,
            "time_us": self.time_us(step, calls=2),
        }
        torch.set_num_threads(threads)

    def launches(self) -> Iterator[Row]:
        """A chain of modules so small that the GPU waits for the host."""
        pairs = 50
        layers = [
            layer
            for _ in range(pairs)
            for layer in (torch.nn.Linear(8, 8, bias=False), torch.nn.Tanh())
        ]
        model = torch.nn.Sequential(*layers).to(self.device)
        x = self.random(8, 8, dtype="fp32").requires_grad_()
        yield {"op": "python_launch", "time_us": self.time_us(partial(model, x)) / (2 * pairs)}
        backward = partial(
            torch.autograd.grad, model(x).sum(), [x, *model.parameters()], retain_graph=True
        )
        yield {"op": "autograd_launch", "time_us": self.time_us(backward) / (3 * pairs)}

    def collectives(self) -> Iterator[Row]:
        ranks = dist.get_world_size()
        nodes = ranks // int(os.environ["LOCAL_WORLD_SIZE"])
        # Smaller messages would time PyTorch's launch instead of NCCL.
        for mib in (8, 32, 128, 512):
            shard = torch.zeros(mib * MIB // 4 // ranks // self.shrink, device=self.device)
            whole = shard.repeat(ranks)
            for op, work in [
                ("all_reduce", partial(dist.all_reduce, whole)),
                ("all_gather", partial(dist.all_gather_into_tensor, whole, shard)),
                ("reduce_scatter", partial(dist.reduce_scatter_tensor, shard, whole)),
                ("all_to_all", partial(dist.all_to_all_single, torch.empty_like(whole), whole)),
            ]:
                yield {
                    "op": op,
                    "bytes": whole.nbytes,
                    "ranks": ranks,
                    "nodes": nodes,
                    "time_us": self.time_us(work),
                }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the CSV file to write")
    parser.add_argument(
        "--trial", action="store_true", help="tiny sizes on the CPU, to check that it runs"
    )
    args = parser.parse_args()
    if not args.trial and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    device = (
        torch.device("cpu")
        if args.trial
        else torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    )
    if not args.trial:
        torch.cuda.set_device(device)
    bench = Bench(device, shrink=256 if args.trial else 1)
    rows: list[Row] = []
    if int(os.environ.get("WORLD_SIZE", "1")) > 1:
        dist.init_process_group("gloo" if args.trial else "nccl")
        rows += bench.collectives()
        dist.destroy_process_group()
    if int(os.environ.get("RANK", "0")) != 0:
        return
    for suite in (
        bench.matmuls,
        bench.attention,
        bench.memory_bound,
        bench.copies,
        bench.host_work,
        bench.launches,
    ):
        rows += suite()
    with args.output.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS)
        writer.writeheader()
        writer.writerows(rows)
    print(f"wrote {len(rows)} timings to {args.output}")


if __name__ == "__main__":
    main()
