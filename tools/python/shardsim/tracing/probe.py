"""Runs a model once, forward and backward, under a Recorder."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from shardsim.errors import InputError
from shardsim.tracing.layout import Layout, transposed_linear
from shardsim.tracing.recorder import Edge, Event, Recorder
from shardsim.tracing.rows import ABSENT, Quantity, dtype_word
from shardsim.tracing.stand_ins import StandIn, skipping_twins
from shardsim.tracing.subject import Inputs, Subject
from shardsim.tracing.values import Values, tensors_in


@dataclass
class Node:
    """An autograd node that the loss reaches."""

    edges: list[Edge]
    incoming: list[tuple[int, Quantity, str] | None] = field(default_factory=list)
    outgoing: list[tuple[int, bool] | None] = field(default_factory=list)  # With "is a view".
    events: list[Event] = field(default_factory=list)


class Probe:
    """`twins` maps a block to an earlier one that does the same, and lets the probe skip it."""

    def __init__(
        self, subject: Subject, layout: Layout, values: Values, twins: dict[int, int]
    ) -> None:
        self.subject, self.layout, self.twins = subject, layout, twins
        self.recorder = Recorder(values)
        self.forward: list[Event] = []
        self.nodes: dict[int, Node] = {}
        self._callers: list[tuple[int, int]] = []
        self._node_start = 0

    def run(self, inputs: Inputs, autocast: bool) -> None:
        recorder = self.recorder
        collecting = gc.isenabled()
        gc.disable()  # Only reference counts free tensors, so a trace is repeatable.
        try:
            with self._watching_modules(), recorder, torch.enable_grad():
                for index, tensor in enumerate(tensors_in(inputs)):
                    recorder.add("input", made=[recorder.allocation(tensor, ("input", index))])
                loss = self.run_forward(inputs, autocast)
                self._watch_nodes(loss.grad_fn)
                loss.backward()
        finally:
            if collecting:
                gc.enable()
            for parameter in self.layout.parameters:
                parameter.tensor.grad = None

    def run_forward(self, inputs: Inputs, autocast: bool) -> Tensor:
        recorder = self.recorder
        with (
            torch.autograd.graph.saved_tensors_hooks(recorder.pack, recorder.unpack),
            torch.autocast("cpu", torch.bfloat16, enabled=autocast, cache_enabled=False),
        ):
            output = self.layout.modules[0].module(*inputs[0], **inputs[1])
            loss = self.subject.loss_of(output)
        if not isinstance(loss, Tensor) or loss.numel() != 1 or loss.grad_fn is None:
            raise InputError("the loss must be one number that depends on the weights")
        results = [loss, *(tensor for tensor in tensors_in(output) if tensor is not loss)][:2]
        recorder.add("return", reads=[*map(recorder.storage, results)], edges=[self.edge(loss)])
        self.forward = list(recorder.events)
        return loss

    def edge(self, tensor: Tensor) -> Edge:
        if tensor.grad_fn is not None:
            return tensor.grad_fn._sequence_nr(), tensor.output_nr
        number = self.layout.parameter_number.get(tensor)
        return None if number is None else (ABSENT, number)

    # ------------------------------------------------------------------------------------ forward

    @contextmanager
    def _watching_modules(self) -> Iterator[None]:
        with ExitStack() as stack:
            for linear in (nn.Linear, *transposed_linear()):
                stack.enter_context(patch.object(linear, "forward", self._linear_forward(linear)))
            stack.enter_context(skipping_twins(self.layout, self.twins, self.recorder))
            for number, entry in list(enumerate(self.layout.modules))[1:]:
                enter, leave = partial(self._enter, number), partial(self._leave, number)
                stack.enter_context(entry.module.register_forward_pre_hook(enter, with_kwargs=True))
                stack.enter_context(entry.module.register_forward_hook(leave))
            yield

    def _boundary(self, kind: str, number: int, values: Any) -> None:
        tensors = tensors_in(values)
        reads = [self.recorder.storage(tensor) for tensor in tensors]
        self.recorder.add(kind, number=number, reads=reads, edges=[*map(self.edge, tensors)])

    def _enter(self, number: int, module: nn.Module, args: Any, kwargs: Any) -> None:
        recorder = self.recorder
        if self.forward:
            raise InputError(
                "the module runs its forward again during backward; turn its own checkpointing "
                "off, and set workload.checkpointing instead"
            )
        self._callers.append((recorder.module, recorder.block))
        recorder.module = number
        if self.layout.modules[number].block == number and recorder.block == ABSENT:
            self._boundary("begin block", number, (args, kwargs))
            recorder.block = number
        else:
            recorder.add("enter", number=number)

    def _leave(self, number: int, module: nn.Module, args: Any, output: Any) -> None:
        recorder, block = self.recorder, self.recorder.block
        recorder.module, recorder.block = self._callers.pop()
        if block != recorder.block:
            self._boundary("end block", number, output)
            return
        if module is self.layout.embedding:
            self._boundary("embedded", number, output)
        recorder.add("exit", number=number)

    def _linear_forward(self, linear: Any) -> Any:
        """Leaves the product to the simulator, which applies LoRA and quantisation to it."""
        plain, recorder = linear.forward, self.recorder

        def forward(module: nn.Module, input: Tensor) -> Tensor:
            if not self.layout.is_linear(module) or not input.numel():
                return plain(module, input)
            rows = input.reshape(-1, input.size(-1))
            width = module.weight.size(0 if linear is nn.Linear else 1)
            autocast = torch.is_autocast_enabled("cpu")
            dtype = torch.bfloat16 if autocast else module.weight.dtype
            edge = self.edge(rows)
            weights = [tensor for tensor in (module.weight, module.bias) if tensor is not None]
            description = ((rows.size(0), width), (width, 1), dtype)
            (result,) = StandIn.apply(recorder, [description], rows, *weights)
            site = recorder.site()
            count = recorder.quantity(rows.size(0), (site, "rows"), "total")
            recorder.add(
                "linear",
                number=self.layout.module_number[module],
                reads=[recorder.storage(rows)],
                writes=[recorder.storage(result)],
                edges=[edge, self.edge(result)],
                words=(count, dtype_word(rows.dtype), int(autocast), int(torch.is_grad_enabled())),
            )
            # Unlike `view`, this lets the caller write into the result as it would into a real one.
            return torch.ops.aten._unsafe_view(result, (*input.shape[:-1], width))

        return forward

    # ----------------------------------------------------------------------------------- backward

    def _watch_nodes(self, root: Any) -> None:
        waiting = [root]
        while waiting:
            function = waiting.pop()
            number = function._sequence_nr()
            if number in self.nodes:
                continue
            edges: list[Edge] = []
            for target, output in function.next_functions:
                if target is None:
                    edges.append(None)
                elif hasattr(target, "variable"):
                    edges.append(self.edge(target.variable))
                else:
                    edges.append((target._sequence_nr(), output))
                    waiting.append(target)
            self.nodes[number] = Node(edges)
            function.register_prehook(partial(self._before_node, number, function.name()))
            function.register_hook(partial(self._after_node, number))

    def _before_node(self, number: int, name: str, gradients: Any) -> None:
        recorder, node = self.recorder, self.nodes[number]
        # A node that no operator made, such as CopySlices, goes with the one before it.
        nearest = next((n for n in range(number, number - 8, -1) if n in recorder.node_places), 0)
        recorder.block, site = recorder.node_places.get(nearest, (ABSENT, None))
        recorder.backward_site = (site, name)
        for index, gradient in enumerate(gradients):
            if gradient is None:
                node.incoming.append(None)
                continue
            elements = recorder.quantity(gradient.numel(), (site, name, index), "mean")
            node.incoming.append((recorder.storage(gradient), elements, dtype_word(gradient.dtype)))
        self._node_start = len(recorder.events)

    def _after_node(self, number: int, gradients: Any, _: Any) -> None:
        recorder, node = self.recorder, self.nodes[number]
        node.events = recorder.events[self._node_start :]
        node.outgoing = [
            None if gradient is None else (recorder.storage(gradient), gradient._is_view())
            for gradient in gradients
        ]
        recorder.backward_site = "engine"
