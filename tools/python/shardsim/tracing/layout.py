"""Numbers a model's modules and parameters, and finds its blocks and its linear layers."""

from __future__ import annotations

import sys
from dataclasses import dataclass

from torch import Tensor, nn

from shardsim.tracing.rows import ABSENT
from shardsim.tracing.subject import Subject

NEVER_CALLED = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


def loaded_class(module: str, name: str) -> tuple[type, ...]:
    """A class of a library that the model uses; nothing is imported for it."""
    found = getattr(sys.modules.get(module), name, None)
    return (found,) if found else ()


def transposed_linear() -> tuple[type, ...]:
    return loaded_class("transformers.pytorch_utils", "Conv1D")


def has_weights(module: nn.Module) -> bool:
    return any(parameter.numel() for parameter in module.parameters())


def repeated_children(model: nn.Module) -> list[nn.Module]:
    """The innermost composite modules that stand in a list with others of their class."""
    found: list[nn.Module] = []
    for name, child in model.named_children():
        if name in ("experts", "heads"):  # These stand side by side within a block.
            continue
        inner = repeated_children(child)
        is_listed = isinstance(model, nn.ModuleList | nn.Sequential)
        repeats = is_listed and sum(type(other) is type(child) for other in model) > 1
        is_composite = any(map(has_weights, child.children()))
        is_block = repeats and is_composite and not isinstance(child, NEVER_CALLED)
        found += inner or ([child] if is_block else [])
    return found


def blocks_of(model: nn.Module, classes: tuple[type, ...]) -> list[nn.Module]:
    """What checkpointing and FSDP take one by one."""
    classes = classes or loaded_class("transformers.modeling_layers", "GradientCheckpointingLayer")
    named = getattr(model, "_no_split_modules", None) or ()
    return (
        [module for module in model.modules() if isinstance(module, classes)]
        or [module for module in model.modules() if type(module).__name__ in named]
        or repeated_children(model)
    )


@dataclass
class ModuleEntry:
    module: nn.Module
    name: str  # Within its parent.
    parent: int
    block: int  # The module that is its block, or ABSENT.
    first_parameter: int


@dataclass
class ParameterEntry:
    tensor: Tensor
    name: str
    module: int
    trainable: bool


class Layout:
    """The modules that hold weights, parents first. A shared one is listed once."""

    def __init__(self, model: nn.Module, subject: Subject) -> None:
        self.modules: list[ModuleEntry] = []
        self.parameters: list[ParameterEntry] = []
        self.module_number: dict[nn.Module, int] = {}
        self.parameter_number: dict[Tensor, int] = {}
        self._blocks = set(blocks_of(model, subject.blocks)) - {model}
        self._add(model, "", ABSENT, ABSENT)
        self.buffer_bytes = sum(
            buffer.numel() * buffer.element_size() for buffer in model.buffers()
        )
        self.head = model.get_output_embeddings() if subject.predicts_tokens else None
        self.embedding = model.get_input_embeddings() if "vocab_size" in subject.facts else None

    def is_linear(self, module: nn.Module) -> bool:
        """Whether the simulator's own linear layer can stand in for it."""
        if self.module_number.get(module, 0) == 0 or module in self._blocks:
            return False
        own = dict(module.named_parameters())
        return (
            isinstance(module, (nn.Linear, *transposed_linear()))
            and own.keys() in ({"weight"}, {"weight", "bias"})
            and own["weight"].dim() == 2
            and own["weight"] in self.parameter_number
        )

    def _add(self, module: nn.Module, name: str, parent: int, block: int) -> None:
        if module in self.module_number or not has_weights(module):
            return
        number = self.module_number[module] = len(self.modules)
        if block == ABSENT and module in self._blocks:
            block = number
        self.modules.append(ModuleEntry(module, name, parent, block, len(self.parameters)))
        called: list[tuple[str, nn.Module]] = []
        self._gather(module, "", number, called)
        for child_name, child in called:
            self._add(child, child_name, number, block)

    def _gather(
        self, module: nn.Module, prefix: str, owner: int, called: list[tuple[str, nn.Module]]
    ) -> None:
        """Looks through the containers, whose contents count as their parent's."""
        for name, tensor in module.named_parameters(recurse=False):
            if tensor not in self.parameter_number and tensor.numel():
                self.parameter_number[tensor] = len(self.parameters)
                entry = ParameterEntry(tensor, prefix + name, owner, tensor.requires_grad)
                self.parameters.append(entry)
        for name, child in module.named_children():
            if isinstance(child, NEVER_CALLED):
                self._gather(child, f"{prefix}{name}.", owner, called)
            else:
                called.append((prefix + name, child))
