"""The counting device's kernels.

An operator on small tensors is computed, so that flags, indices and masks have their values. Any
other only allocates its results, with the shapes that PyTorch's meta kernel gives, and leaves
their pages untouched. `SkipHostArithmetic` does the same for large tensors on the CPU.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from reference.counting.device import GPU, NAME, Transfer, transfers, uncounted
from shardsim.tracing.cuda_operators import aten, cuda_dropout, cuda_sdpa, cuda_softmax

SMALL = 1 << 14  # Elements.
# Their results can be large although their inputs are small, or the CPU lacks their dtypes.
NEVER_COMPUTED = {"mm", "bmm", "addmm", "embedding_dense_backward", "_fused_adamw_", "_fused_adam_",
                  "_grouped_mm", "_softmax", "histc"}  # fmt: skip
# The libraries assert that a gradient norm is positive.
NORMS = {"linalg_vector_norm", "norm", "_foreach_norm"}
Operator = Any
launches = [0]
shapes_seen: dict[tuple[Operator, str], Any] = {}


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """`value` with each tensor and device in it changed."""
    if isinstance(value, Tensor | torch.device):
        return change(value)
    if isinstance(value, list | tuple):
        return type(value)([mapped(change, item) for item in value])
    if isinstance(value, dict):
        return {key: mapped(change, item) for key, item in value.items()}
    return value


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Any] = []
    mapped(found.append, value)
    return [item for item in found if isinstance(item, Tensor)]


def on_host(value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("cpu")
    return torch.ops.counting.host_view(value.detach()) if value.device.type == NAME else value


def on_meta(value: Any) -> Any:
    if isinstance(value, torch.device):
        return torch.device("meta")
    return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")


def layout_of(value: Any) -> Any:
    return (value.shape, value.stride(), value.dtype) if isinstance(value, Tensor) else value


def meta_result(op: Operator, args: Any, kwargs: Any) -> Any:
    key = op, repr(mapped(layout_of, (args, kwargs)))
    if key not in shapes_seen:
        shapes_seen[key] = op(*mapped(on_meta, args), **mapped(on_meta, kwargs))
    return shapes_seen[key]


def name_of(op: Operator) -> str:
    return str(op.__name__).partition(".")[0]


def run(op: Operator, args: Any, kwargs: Any, device: torch.device, computed: bool) -> Any:
    schema = op._schema
    written = [
        args[place] if place < len(args) else kwargs.get(argument.name)
        for place, argument in enumerate(schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]
    has_out = any(argument.is_out for argument in schema.arguments)
    if has_out and any(tensor.numel() == 0 for tensor in tensors_in(written)):
        results = tensors_in(meta_result(op, args, kwargs))
        for tensor, result in zip(tensors_in(written), results, strict=False):
            tensor.resize_(result.shape)
        computed = computed and all(tensor.numel() <= SMALL for tensor in tensors_in(written))
    in_place = all(result.alias_info for result in schema.returns)
    if computed:
        with uncounted():
            shaped = op(*mapped(on_host, args), **mapped(on_host, kwargs))
    elif not in_place:
        shaped = meta_result(op, args, kwargs)

    def allocate(like: Tensor) -> Tensor:
        tensor = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype, device=device)
        if computed and like.numel() <= SMALL:
            on_host(tensor).copy_(like)
        return tensor

    if not schema.returns:
        return None
    if in_place:
        result = written[0] if len(schema.returns) == 1 else tuple(written)
    else:
        result = mapped(allocate, shaped)
    if name_of(op) in NORMS and not computed:
        for norm in tensors_in(result):
            if norm.numel() == 1:
                on_host(norm).fill_(1)
    return result


def without_masks(indices: list[Tensor | None]) -> list[Tensor | None]:
    """A mask selects as many elements as it has true ones, which its shape does not tell."""
    plain: list[Tensor | None] = []
    for index in indices:
        if index is not None and index.dtype == torch.bool:
            with uncounted():
                plain += on_host(index).nonzero().unbind(1)
        else:
            plain.append(index)
    return plain


def kernel(op: Operator, has_cpu_kernel: bool, *args: Any, **kwargs: Any) -> Any:
    launches[0] += 1
    with torch.no_grad(), torch._C._DisableTorchDispatch():
        if op is aten.remainder.Tensor and not isinstance(args[1], Tensor):
            op = aten.remainder.Scalar  # The dispatcher has unwrapped the number.
        if op is aten.index.Tensor:
            args = args[0], without_masks(args[1])
        small = all(tensor.numel() <= SMALL for tensor in tensors_in((args, kwargs)))
        sized_by_values = torch.Tag.dynamic_output_shape in op.tags and op is not aten.index.Tensor
        computed = has_cpu_kernel and small and name_of(op) not in NEVER_COMPUTED
        return run(op, args, kwargs, GPU, computed or sized_by_values)


def copy_from(source: Tensor, target: Tensor, non_blocking: bool = False) -> Tensor:
    if source.device.type == target.device.type:
        launches[0] += 1
    else:
        host = source if source.is_cpu else target
        detail = ("pinned" if host.is_pinned() else "pageable") + (
            "" if non_blocking else " blocking"
        )
        transfers.append(
            Transfer("to_device" if source.is_cpu else "to_host", target.nbytes, detail)
        )
    if target.numel() <= SMALL:
        with torch.no_grad(), torch._C._DisableTorchDispatch():
            on_host(target).copy_(on_host(source))
    return target


def register() -> torch.library.Library:
    """Gives the device exactly the operators that CUDA implements itself."""
    library = torch.library.Library("aten", "IMPL")
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for key in ("PrivateUse1", "AutogradPrivateUse1"):  # For `parameter.data = host_tensor`.
        library.impl("_has_compatible_shallow_copy_type", lambda _a, _b: True, key)
    library.impl("_copy_from", copy_from, "PrivateUse1")
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and has_kernel(name, "CUDA"):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            op = getattr(getattr(aten, packet), overload or "default")
            if not op.is_view and not has_kernel(name, "PrivateUse1"):
                library.impl(op, partial(kernel, op, has_kernel(name, "CPU")), "PrivateUse1")
    for key in ("PrivateUse1", "AutogradPrivateUse1"):
        library.impl("dropout", cuda_dropout, key)
        library.impl("softmax.int", cuda_softmax, key)
        library.impl("scaled_dot_product_attention", partial(cuda_sdpa, set()), key)
    return library


registered = register()
# Older releases have no default for operators without a derivative, such as the collectives.
fallback = torch.library.Library("_", "IMPL", "AutogradPrivateUse1")
if not torch._C._dispatch_has_backend_fallback(torch._C.DispatchKey.AutogradPrivateUse1):
    fallback.fallback(torch.library.fallthrough_kernel)


class SkipHostArithmetic(TorchDispatchMode):
    """Leaves the pages of large host tensors untouched, so that they take no RAM."""

    ONLY_METADATA = frozenset({"set_", "resize_", "is_pinned", "_unsafe_view", "unsafe_split",
                               "_has_compatible_shallow_copy_type"})  # fmt: skip

    def __torch_dispatch__(
        self, op: Operator, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if any(kind.__name__ == "DTensor" for kind in types):
            return NotImplemented
        name, inputs, cpu = name_of(op), tensors_in((args, kwargs)), torch.device("cpu")
        computes = not (op.is_view or "empty" in name or name in self.ONLY_METADATA)
        is_hosts = all(t.is_cpu for t in inputs) and (kwargs.get("device") or cpu).type == "cpu"
        if op.namespace != "aten" or not computes or not is_hosts:
            return op(*args, **kwargs)
        fills = name in ("zeros", "ones") or (name == "full" and kwargs.get("dtype"))
        if fills and torch.Size(args[0]).numel() > SMALL:
            return aten.empty(args[0], **kwargs)
        if all(tensor.numel() <= SMALL for tensor in inputs):
            return op(*args, **kwargs)
        if name == "_pin_memory" or kwargs.get("pin_memory"):
            dtype = kwargs.get("dtype") or args[0].dtype
            return aten.empty(args[0].shape, dtype=dtype, device=cpu, pin_memory=True)
        transfers.append(Transfer("on_host", sum(tensor.nbytes for tensor in inputs), name))
        return run(op, args, kwargs, cpu, computed=False)
