"""A subject from a module and example inputs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from shardsim.errors import InputError
from shardsim.tracing.fake_tensors import default_dtype
from shardsim.tracing.subject import Inputs, Subject
from shardsim.tracing.values import Values, is_small, real_tensors, tensors_in

USUAL_LENGTH = 1024


def as_inputs(example: Any) -> Inputs:
    if isinstance(example, Mapping):
        return (), dict(example)
    return (tuple(example) if isinstance(example, tuple | list) else (example,)), {}


def fake_copy(tensor: Tensor, dtype: torch.dtype, values: Values, shape: Any = None) -> Tensor:
    """Its values, if they are few and known, repeat to fill a larger `shape`."""
    shape = tensor.shape if shape is None else shape
    result = torch.empty(shape, dtype=dtype if tensor.is_floating_point() else tensor.dtype)
    if not tensor.is_meta and tensor.numel() and values.has(tensor) and is_small(result):
        with real_tensors():
            value = values.real(tensor).detach().cpu()
            for dim, size in enumerate(shape):
                value = value.index_select(dim, torch.arange(size) % value.size(dim))
        values.assign(result, value)
    return result


def copy_module(module: nn.Module, dtype: torch.dtype, values: Values) -> nn.Module:
    """As `copy.deepcopy(module).to(dtype)`, but without weights. The original stays as it is."""
    copies: dict[int, Any] = {}
    for weight in module.parameters():
        if isinstance(weight, nn.UninitializedParameter):
            raise InputError("the module has lazy layers; run it once before tracing it")
        empty = torch.empty(
            weight.shape, dtype=dtype if weight.is_floating_point() else weight.dtype
        )
        copies[id(weight)] = nn.Parameter(empty, weight.requires_grad)
    for child in module.modules():
        for tensor in tensors_in([child._buffers, [*vars(child).values()]]):
            if id(tensor) not in copies:
                copies[id(tensor)] = fake_copy(tensor, dtype, values)
    return copy.deepcopy(module, copies)


def resizer(example: Inputs) -> tuple[Callable[..., Inputs], int]:
    """Makes the example at other sizes, and gives its own length, or 0 if it has none.

    The batch is the first tensor's first dimension. Only token ids bring a length.
    """
    tensors = [tensor for tensor in tensors_in(example) if tensor.dim()]
    if not tensors:
        raise InputError("the example inputs hold no tensor with a batch dimension")
    first = tensors[0]
    own_length = first.size(1) if first.dim() == 2 and not first.is_floating_point() else 0

    def inputs(batch: int, length: int, dtype: torch.dtype, values: Values) -> Inputs:
        def resized(tensor: Tensor) -> Tensor:
            shape = list(tensor.shape)
            for dim, size in enumerate(shape):
                if dim == 0 and size == first.size(0):
                    shape[dim] = batch
                elif dim and size == own_length and (dim == 1 or not tensor.is_floating_point()):
                    shape[dim] = length
            return fake_copy(tensor, dtype, values, shape)

        made: Inputs = tree_map_only(Tensor, resized, example)
        return made

    return inputs, own_length


def from_module(
    module: nn.Module,
    example_inputs: Any,
    loss: Callable[[Any], Tensor] | None = None,
    blocks: Sequence[type] = (),
    name: str | None = None,
) -> Subject:
    if not isinstance(module, nn.Module):
        raise InputError(f"found a {type(module).__name__}; expected an nn.Module")
    if callable(example_inputs):
        has_length = len(signature(example_inputs).parameters) > 1
        length = USUAL_LENGTH if has_length else 0

        def inputs(batch: int, length: int, dtype: torch.dtype, _: Values) -> Inputs:
            with default_dtype(dtype):
                return as_inputs(example_inputs(*([batch, length] if has_length else [batch])))

        make: Callable[..., Inputs] = inputs
    else:
        make, length = resizer(as_inputs(example_inputs))
    config: dict[str, Any] = getattr(getattr(module, "config", None), "to_dict", dict)()
    return Subject(
        name=name or type(module).__name__,
        build=lambda dtype, _, values: copy_module(module, dtype, values),
        inputs=make,
        loss=loss,
        length=length,
        longest=config.get("max_position_embeddings") or config.get("n_positions") or 0,
        windows=(config.get("sliding_window") or 0,),
        blocks=tuple(blocks),
    )
