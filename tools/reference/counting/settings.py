"""A scenario's settings, with shardsim's defaults for those that it leaves out."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch
import yaml

Json = dict[str, Any]
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
PRESETS = Path(__file__).parents[3] / "models"
WORKLOAD = {
    "mode": "train", "micro_batch": 1, "grad_accum": 1, "seq_len": 2048, "new_tokens": 0,
    "precision": "bf16-mixed", "autocast": None, "attention": "sdpa", "checkpointing": "none",
    "reentrant": None, "use_cache": None, "keep_outputs": False, "padding": False, "lora": None,
    "optimizer": "adamw", "optimizer_impl": None, "eval": None, "save": None,
    "objective": "sft", "reference": "auto", "teacher": None, "rollout": None, "head": "causal_lm",
}  # fmt: skip
STRATEGY = {
    "framework": "single", "sharding": "full", "wrap": "layer", "zero_stage": 0, "offload": {},
    "init": "sharded", "load_dtype": None, "checkpoint_dtype": "bf16", "no_sync": None,
    "reduce_dtype": None, "options": {},
}  # fmt: skip


class Settings:
    def __init__(self, record: Json) -> None:
        scenario = record["scenario"]
        model, cluster = scenario["model"], scenario["cluster"]
        if isinstance(model, str):
            model = yaml.safe_load((PRESETS / f"{model}.yaml").read_text(encoding="utf-8"))
        self.model: Json = model
        self.workload: Json = WORKLOAD | scenario.get("workload", {})
        self.strategy: Json = STRATEGY | scenario.get("strategy", {})
        if unknown := (self.workload.keys() - WORKLOAD) | (self.strategy.keys() - STRATEGY):
            raise ValueError(f"cannot measure {', '.join(sorted(unknown))}")
        if self.workload["optimizer"] != "adamw":
            raise ValueError("cannot measure an optimizer other than adamw")
        self.trainer: str = scenario.get("software", {}).get("trainer", "none")
        self.ranks_in_node: int = cluster["gpus_per_node"]
        self.world_size: int = cluster.get("nodes", 1) * self.ranks_in_node
        # How to measure, beyond the scenario.
        how = record.get("oracle", {})
        self.steps: int = how.get("steps", 3)
        self.gpu_bytes: int = how.get("gpu_gib", 80) << 30

        self.framework: str = self.strategy["framework"]
        self.options: Json = self.strategy["options"]
        self.offload: Json = {k: v for k, v in self.strategy["offload"].items() if v != "none"}
        self.trains: bool = self.workload["mode"] == "train"
        self.mixed: bool = self.workload["precision"].endswith("-mixed")
        self.compute_dtype = DTYPES[self.workload["precision"].removesuffix("-mixed")]
        self.reduce_dtype = DTYPES.get(self.strategy["reduce_dtype"])

    @property
    def load_dtype(self) -> torch.dtype:
        keeps_fp32 = self.mixed and self.framework != "deepspeed"
        usual = torch.float32 if keeps_fp32 else self.compute_dtype
        return DTYPES.get(self.strategy["load_dtype"], usual)

    @property
    def autocast_dtype(self) -> torch.dtype | None:
        if self.workload["autocast"] is not None:
            return DTYPES.get(self.workload["autocast"])
        return self.compute_dtype if self.mixed and self.framework in ("single", "ddp") else None

    @property
    def optimizer_arguments(self) -> Json:
        kind = self.workload["optimizer_impl"] or ("loop" if self.offload else "foreach")
        return {"fused": True} if kind == "fused" else {"foreach": kind == "foreach"}
