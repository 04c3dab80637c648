"""Traced graphs against their native twins, and against PyTorch at sizes that were not probed."""

import json
from pathlib import Path

import pytest

import shardsim
from reference.scenarios import recent_models, single_gpu
from shardsim.tracing.graph import assemble, variants_of
from shardsim.tracing.request import subject_of
from shardsim.tracing.variants import trace_variant

ROOT = Path(__file__).resolve().parents[2]
CASES = [*map(json.loads, (ROOT / "scenarios/cases/traced.jsonl").read_text().splitlines())]
PRECISIONS = {"fp32": "fp32", "bf16": "half", "bf16-mixed": "fp32-autocast"}

pytestmark = pytest.mark.filterwarnings("ignore")


def traced(model, workload, precision):
    """Only the variant that this workload needs."""
    if isinstance(model, str):
        file, function = model.split(":")
        subject = subject_of({"file": str(ROOT / file), "function": function})
    else:
        subject = subject_of({"name": "model", "config": model, "head": workload.get("head")})
    length = workload.get("seq_len", subject.length)
    variants = [
        variant
        for variant in variants_of(subject, [precision], workload.get("attention"))
        if variant.shortest <= length <= (variant.longest or length)
    ]
    return assemble(subject, [trace_variant(subject, variant, 0) for variant in variants], 0)


def summary(scenario, model):
    return shardsim.run(scenario | {"model": model}, timelines=False).summary


@pytest.mark.parametrize("kind", [*single_gpu.ARCHITECTURES, *recent_models.KINDS])
def test_a_native_model_and_its_traced_twin_agree(kind):
    family = recent_models if kind in recent_models.KINDS else single_gpu
    config = family.draw_case(kind, f"twin-{kind}")["scenario"]["model"]
    attention = "eager" if kind in family.EAGER_ONLY else "sdpa"
    workload = {"precision": "bf16", "attention": attention, "micro_batch": 4}
    if kind != "vit":
        workload["seq_len"] = 1024
    if kind in recent_models.IMAGE_MODELS:
        workload["freeze_vision"] = False
    graph = traced(config, workload, "half")

    # Tracing cannot see what these two do under checkpointing, as docs/tracing.md says.
    for settings in [{}] if kind.startswith(("gemma4", "t5")) else [{}, {"checkpointing": "full"}]:
        job = {"cluster": {"gpu": "H100-SXM-80GB", "gpus_per_node": 1}}
        job["workload"] = workload | settings
        native, twin = summary(job, config), summary(job, graph)
        assert twin["parameters"] == native["parameters"]
        for figure in ("flops_per_step", "activation_bytes", "peak_tensor_bytes"):
            assert twin[figure] == pytest.approx(native[figure], rel=0.01), (figure, settings)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_a_traced_model_is_pytorchs_and_can_be_swept(case):
    scenario, measured = case["scenario"], case["measured"]
    workload = scenario["workload"]
    # Under FSDP2, mixed precision casts the weights themselves.
    sharded = scenario["strategy"]["framework"] == "fsdp2"
    precision = "half" if sharded else PRECISIONS[workload["precision"]]
    graph = traced(scenario["model"], workload, precision)
    found = summary(scenario, graph)
    for figure in ("parameters", "trainable_parameters"):
        assert found[figure] == measured[figure]
    for figure in ("flops_per_step", "activation_bytes", "peak_tensor_bytes"):
        assert found[figure] == pytest.approx(measured[figure], rel=0.005), figure

    if precision == "fp32-autocast":  # FSDP2 needs another variant.
        return
    table = shardsim.sweep(
        {"model": graph, "cluster": "dgx-h100", "workload": workload, "strategy": "fsdp2"},
        {"cluster.world_size": [2, 16], "strategy.offload.params": ["none", "cpu"]},
    )
    pair, pair_offloaded, many, _ = table["peak_tensor_bytes"]
    assert many < pair
    assert pair_offloaded < pair
