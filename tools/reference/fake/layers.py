"""Builds a layer graph (docs/layer-graphs.md) from torch.nn's modules. It trusts its input."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers.models.llama.modeling_llama import LlamaRMSNorm

Json = dict[str, Any]
REGRESSIONS = {
    "mse": F.mse_loss,
    "l1": F.l1_loss,
    "bce_with_logits": F.binary_cross_entropy_with_logits,
}


class Function(nn.Module):
    def __init__(self, function: Callable[..., Tensor]) -> None:
        super().__init__()
        self.forward = function


class Positions(nn.Embedding):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(torch.arange(x.size(1)))


class Attention(nn.Module):
    def __init__(self, x: Tensor, memory: Tensor, kind: str, options: Json) -> None:
        super().__init__()
        heads, bias = options["heads"], options.get("bias", True)
        self.head_dim = options.get("head_dim", x.size(-1) // heads)
        self.groups = heads // options.get("kv_heads", heads)
        self.kind, self.causal, self.p = (
            kind,
            options.get("causal", False),
            options.get("dropout", 0.0),
        )
        width = heads * self.head_dim
        self.q_proj = nn.Linear(x.size(-1), width, bias)
        self.k_proj = nn.Linear(memory.size(-1), width // self.groups, bias)
        self.v_proj = nn.Linear(memory.size(-1), width // self.groups, bias)
        self.o_proj = nn.Linear(width, x.size(-1), bias)

    def _heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (-1, self.head_dim)).transpose(1, 2)

    def _eager(self, q: Tensor, k: Tensor, v: Tensor, p: float) -> Tensor:
        k, v = (t[:, :, None].expand(-1, -1, self.groups, -1, -1).flatten(1, 2) for t in (k, v))
        scores = q @ k.transpose(2, 3) * self.head_dim**-0.5
        if self.causal:
            scores = scores + scores.new_empty(scores.shape[2:])
        scores = F.softmax(scores, dim=-1, dtype=torch.float32).to(q.dtype)
        return F.dropout(scores, p) @ v

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        memory = x if memory is None else memory
        q, k, v = (
            self._heads(self.q_proj(x)),
            self._heads(self.k_proj(memory)),
            self._heads(self.v_proj(memory)),
        )
        p = self.p if self.training else 0.0
        if self.kind == "eager":
            out = self._eager(q, k, v, p)
        else:
            out = F.scaled_dot_product_attention(
                q, k, v, None, p, self.causal, enable_gqa=self.groups > 1
            )
        out = out.transpose(1, 2).flatten(2)
        return self.o_proj(out)


def combine(operation: Callable[[Tensor, Tensor], Tensor]) -> nn.Module:
    return Function(lambda *xs: reduce(operation, xs))


def leaf(kind: str, o: Json, xs: list[Tensor], attention: str) -> nn.Module:
    """The module for one layer, whose options carry torch.nn's names unless popped here."""
    x = xs[0]

    def spatial(name: str) -> Any:
        return getattr(nn, f"{name}{x.dim() - 2}d")

    makers: dict[str, Callable[[], nn.Module]] = {
        "linear": lambda: nn.Linear(x.size(-1), o.pop("features"), **o),
        "embedding": lambda: nn.Embedding(o["vocabulary"], o["features"]),
        "positions": lambda: Positions(o["length"], x.size(-1)),
        "conv": lambda: spatial("Conv")(x.size(1), o.pop("channels"), o.pop("kernel"), **o),
        "conv_transpose": lambda: spatial("ConvTranspose")(
            x.size(1), o.pop("channels"), o.pop("kernel"), **o
        ),
        "batch_norm": lambda: (spatial("BatchNorm") if x.dim() > 2 else nn.BatchNorm1d)(
            x.size(1), **o
        ),
        "instance_norm": lambda: spatial("InstanceNorm")(x.size(1), **o),
        "group_norm": lambda: nn.GroupNorm(o.pop("groups"), x.size(1), **o),
        "layer_norm": lambda: nn.LayerNorm(x.size(-1), **o),
        "rms_norm": lambda: LlamaRMSNorm(x.size(-1)),
        "relu": lambda: nn.ReLU(**o),
        "leaky_relu": lambda: nn.LeakyReLU(**o),
        "gelu": nn.GELU,
        "silu": nn.SiLU,
        "tanh": nn.Tanh,
        "sigmoid": nn.Sigmoid,
        "softmax": lambda: nn.Softmax(-1),
        "dropout": lambda: nn.Dropout(**o),
        "max_pool": lambda: spatial("MaxPool")(o.pop("kernel"), **o),
        "avg_pool": lambda: spatial("AvgPool")(o.pop("kernel"), **o),
        "global_avg_pool": lambda: Function(lambda t: t.mean(tuple(range(2, t.dim())))),
        "upsample": lambda: nn.Upsample(scale_factor=o["scale"]),
        "attention": lambda: Attention(x, xs[-1], attention, o),
        "add": lambda: combine(operator.iadd if o.get("inplace") else operator.add),
        "multiply": lambda: combine(operator.mul),
        "concat": lambda: Function(lambda *ts: torch.cat(ts, o.get("dim", 1))),
        "flatten": nn.Flatten,
        "reshape": lambda: Function(lambda t: t.reshape(t.size(0), *o["shape"])),
        "transpose": lambda: Function(lambda t: t.transpose(*o["dims"])),
        "mean": lambda: Function(lambda t: t.mean(o["dim"])),
    }
    return makers[kind]()


@dataclass
class Context:
    blocks: Json
    attention: str
    checkpoint_every: int
    units: Iterator[int]


class Block(nn.Module):
    """Runs layers in order, and drops each value after its last use. Shapes come from one run."""

    def __init__(
        self, spec: Json, args: Json, xs: list[Tensor], context: Context, in_unit: bool
    ) -> None:
        super().__init__()
        self.unit = spec.get("unit", True) and not in_unit
        every = context.checkpoint_every
        self.recompute = bool(self.unit and every and next(context.units) % every == 0)
        self.steps: list[tuple[nn.Module, list[int]]] = []
        values = list(xs)
        slots = {name: slot for slot, name in enumerate(spec.get("inputs", ["input"]))} | {
            "previous": 0
        }
        for index, layer in enumerate(spec["layers"]):
            options = {k: args[v[1:]] if str(v).startswith("$") else v for k, v in layer.items()}
            kind, sources = options.pop("type"), options.pop("from", "previous")
            name, repeat = options.pop("name", f"{kind}_{index}"), options.pop("repeat", 1)
            reads = [
                slots[source] for source in ([sources] if isinstance(sources, str) else sources)
            ]
            for turn in range(repeat):
                inputs = [values[slot] for slot in reads]
                if block := context.blocks.get(kind):
                    module = Block(
                        block,
                        block.get("args", {}) | options,
                        inputs,
                        context,
                        in_unit or self.unit,
                    )
                else:
                    module = leaf(kind, dict(options), inputs, context.attention)
                self.add_module(f"{name}_{turn}" if repeat > 1 else name, module)
                self.steps.append((module, reads))
                values.append(module(*inputs))
                reads = [len(values) - 1, *reads[1:]]
            slots[name] = slots["previous"] = len(values) - 1
        self.last_use = {slot: step for step, (_, reads) in enumerate(self.steps) for slot in reads}

    def _run(self, *xs: Tensor) -> Tensor:
        values = dict(enumerate(xs))
        for step, (module, reads) in enumerate(self.steps):
            values[len(xs) + step] = module(*(values[slot] for slot in reads))
            for slot in reads:
                if self.last_use[slot] == step:
                    values.pop(slot, None)
        return values[len(xs) + len(self.steps) - 1]

    def forward(self, *xs: Tensor) -> Tensor:
        run = partial(checkpoint, self._run, use_reentrant=False) if self.recompute else self._run
        return run(*xs)


class Network(Block):
    def __init__(
        self, document: Json, sample: Tensor, checkpoint_every: int, attention: str
    ) -> None:
        context = Context(
            document.get("blocks", {}), attention, checkpoint_every, itertools.count()
        )
        with torch.no_grad():
            super().__init__(
                {"layers": document["layers"], "unit": False}, {}, [sample], context, False
            )
            self.output_shape = self(sample).shape
        self.tokens = "tokens" in document["input"]
        self.regression = REGRESSIONS.get(document.get("loss", "cross_entropy"))

    def blocks(self) -> list[nn.Module]:
        return [module for module in self.modules() if isinstance(module, Block) and module.unit]

    def make_target(self) -> Tensor:
        shape = self.output_shape
        if self.regression:
            return torch.zeros(shape)
        return torch.zeros(shape[:-1] if self.tokens else (shape[0], *shape[2:]), dtype=torch.long)

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        if self.regression:
            return self.regression(output, target)
        if self.tokens:
            return F.cross_entropy(output.flatten(0, -2), target.flatten())
        return F.cross_entropy(output, target)
