"""Follows a job through its phases, and turns the device's counters into a record's figures."""

from __future__ import annotations

import collections
import gc
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

from reference.counting import device, operators
from reference.counting.device import Counter, Transfer, transfers

Json = dict[str, Any]
# On an H100, for the script's thread and for autograd's. `max_memory_allocated` counts it.
CUBLAS_WORKSPACE = 32 << 20
# Where a framework's own Python is.
FRAMEWORK_FOLDERS = ("/deepspeed/", "/distributed/", "/nn/parallel/")
PLUMBING = ("_ops.py", "nvtx.py", "eval_frame.py", "_compile.py", "_contextlib.py", "_device.py",
            "module.py", "_tensor.py", "operators.py")  # fmt: skip


def origin() -> str:
    """The innermost library functions that are running."""
    names = (
        f"{name}:{line} {frame.f_code.co_name}"
        for frame, line in traceback.walk_stack(sys._getframe(2))
        if (name := Path(frame.f_code.co_filename).name) not in PLUMBING
    )
    return " < ".join(name for name, _ in zip(names, range(3), strict=False))


class Blocks:
    """Remembers where each large block was allocated, and which were live at the peaks."""

    SMALLEST = 1 << 16
    KINDS = tuple(counter.name.lower() for counter in Counter)

    def __init__(self, trace: bool) -> None:
        self.trace = trace
        self.live: dict[Counter, dict[int, tuple[int, str]]] = {Counter.GPU: {}, Counter.HOST: {}}
        self.at_peak: dict[str, tuple[int, list[tuple[int, str]]]] = {}
        self.phase = "init"
        self.observer = device.Observer(self.observe)
        device.library.counting_observe(self.observer)

    def observe(self, counter: int, size: int, address: int) -> None:
        if abs(size) < self.SMALLEST:
            return
        space = Counter.GPU if counter == Counter.GPU else Counter.HOST
        kind = self.KINDS[counter]
        if size < 0:
            _, where = self.live[space].pop(address, (0, ""))
        else:
            where = origin()
            self.live[space][address] = size, f"{kind} {where}"
            peak = f"{space.name} in {self.phase}"
            if space.live() > self.at_peak.get(peak, (0, []))[0]:
                self.at_peak[peak] = space.live(), list(self.live[space].values())
        if self.trace:
            transfers.append(Transfer(kind, size, f"to {space.live() >> 20} MiB, {where}"))

    def report(self) -> None:
        for peak, (total, blocks) in self.at_peak.items():
            print(f"{peak}: {total / 2**20:.1f} MiB", file=sys.stderr)
            sizes = collections.defaultdict(list)
            for size, where in blocks:
                sizes[where].append(size)
            for where, each in sorted(sizes.items(), key=lambda item: -sum(item[1])):
                if sum(each) > total / 200:
                    print(f"  {sum(each) / 2**20:9.1f} in {len(each):3}  {where}", file=sys.stderr)


class Meter:
    def __init__(self, trace: bool, live: bool, count_calls: bool) -> None:
        self.blocks = Blocks(trace) if trace or live else None
        self.trace, self.live, self.count_calls = trace, live, count_calls
        self.phase = "init"
        self.steady = False
        self.gpu_peaks: dict[str, int] = {}
        self.host_peaks: dict[str, int] = {}
        self.steady_peaks: dict[str, int] = {}
        self.calls: collections.Counter[str] = collections.Counter()
        self.step: list[Transfer] = []
        self.launches = self.host_before_saving = 0

    def enter(self, phase: str) -> None:
        """Ends the present phase."""
        gpu, host = Counter.GPU.take_peak(), Counter.HOST.take_peak()
        for peaks, peak in ((self.gpu_peaks, gpu), (self.host_peaks, host)):
            peaks[self.phase] = max(peaks.get(self.phase, 0), peak)
        if self.steady:
            self.steady_peaks[self.phase] = max(self.steady_peaks.get(self.phase, 0), gpu)
        if self.phase != phase == "checkpoint":  # Only the first rank builds the state dict.
            self.host_before_saving = Counter.HOST.live()
        self.phase = phase
        if self.blocks:
            self.blocks.phase = f"steady {phase}" if self.steady else phase

    def start_steady_step(self, phase: str) -> None:
        """From here on only reference counts free tensors, so that the step is repeatable."""
        gc.collect()
        gc.disable()
        self.enter(phase)
        self.steady = True
        self.print_trace()
        self.launches = -operators.launches[0]
        if self.count_calls:
            sys.setprofile(self.count_call)

    def end_steady_step(self) -> None:
        sys.setprofile(None)
        self.enter(self.phase)
        self.steady = False
        self.launches += operators.launches[0]
        self.step = list(transfers)

    def count_call(self, frame: FrameType, event: str, _argument: object) -> None:
        file = frame.f_code.co_filename
        if event in ("call", "c_call") and any(folder in file for folder in FRAMEWORK_FOLDERS):
            self.calls["total"] += 1
            if event == "call":
                self.calls[frame.f_code.co_name] += 1

    def print_trace(self) -> None:
        if self.trace:
            for transfer in transfers:
                print(*transfer, file=sys.stderr)
            print("-" * 20, file=sys.stderr)
        transfers.clear()

    def figures(self, ranks_in_node: int, has_scratch: bool) -> Json:
        """`measured` and `notes` of a record."""
        self.enter(self.phase)
        self.print_trace()
        if self.blocks and self.live:
            self.blocks.report()
        workspaces = CUBLAS_WORKSPACE * (2 if "backward" in self.gpu_peaks else 1)
        measured = {
            "peak_tensor_bytes": max(self.steady_peaks.values()),
            "job_peak_tensor_bytes": max(
                peak + (0 if phase == "init" else workspaces)
                for phase, peak in self.gpu_peaks.items()
            ),
        }
        if has_scratch:  # CUDA's kernels would add memory that is no tensor.
            del measured["job_peak_tensor_bytes"]
        # Scalars, flags and batches are no part of the model, so small totals are left out.
        host = max(
            peak
            + (ranks_in_node - 1) * (self.host_before_saving if phase == "checkpoint" else peak)
            for phase, peak in self.host_peaks.items()
        )
        if host > ranks_in_node * (16 << 20):
            measured["host_tensor_bytes"] = host
        for kind in ("all_gather", "reduce_scatter", "all_reduce", "to_device", "to_host"):
            sizes = [
                transfer.size
                for transfer in self.step
                if transfer.kind == kind and transfer.detail != "1 ranks"
            ]
            if sum(sizes) > 1 << 20:
                measured[f"{kind}_bytes"] = sum(sizes)
                if kind == "all_gather":
                    measured["all_gather_count"] = len(sizes)
        notes: Json = {"gpu_peaks": self.gpu_peaks, "host_peaks": self.host_peaks}
        if self.count_calls:
            notes |= {"calls": dict(self.calls.most_common(60)), "launches": self.launches}
        return {"measured": measured, "notes": notes}
