"""`device_map` puts every module where accelerate and transformers put it."""

import random

import accelerate
import pytest
import torch
import transformers
from transformers.integrations.accelerate import _get_device_map

import shardsim

pytestmark = pytest.mark.filterwarnings("ignore")
GPUS = ["T4-16GB", "L4-24GB", "A100-SXM-40GB", "H100-SXM-80GB"]


def by_accelerate(model, memory):
    whole = {"no_split_module_classes": list(model._no_split_modules)}
    balanced = accelerate.utils.get_balanced_memory(model, memory, **whole)
    return accelerate.infer_auto_device_map(model, balanced, **whole)


def by_transformers(model, memory):
    return _get_device_map(model, "auto", memory, None)


def device_of(name, devices):
    return next(
        device for key, device in devices.items() if f"{name}.".startswith(f"{key}.") or not key
    )


@pytest.mark.parametrize("seed", range(40))
def test_the_placement_is_the_real_one(seed):
    draw = random.Random(seed)
    hidden, gpus = draw.choice([2048, 4096, 5120, 8192]), draw.choice([1, 2, 3, 4, 8])
    config = {
        "model_type": draw.choice(
            ["llama", "qwen2", "qwen3", "gemma2", "mistral", "mixtral", "phi3"]
        ),
        "hidden_size": hidden,
        "intermediate_size": hidden * draw.choice([2, 3, 4]),
        "num_hidden_layers": draw.randint(8, 80),
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "vocab_size": draw.choice([32064, 128256, 256000]),
        "tie_word_embeddings": draw.random() < 0.3,
    }
    # transformers 4 calls accelerate, and 5 has a changed copy of its code.
    release, place = [("4.57", by_accelerate), ("5.27", by_transformers)][seed % 2]
    job = {
        "model": config,
        "software": {"transformers": release},
        "cluster": {"gpu": draw.choice(GPUS), "gpus_per_node": gpus},
        "workload": {"mode": "eval", "precision": "bf16", "seq_len": 16},
        "strategy": "device_map",
    }
    found = shardsim.run(job, timelines=False).summary

    with torch.device("meta"):
        settings = transformers.AutoConfig.for_model(**config)
        model = transformers.AutoModelForCausalLM.from_config(settings, dtype=torch.bfloat16)
    model.tie_weights()
    free = found["capacity_bytes"] - found["memory_bytes"]["context"]
    # They take a tenth off a lone GPU only where they find its memory themselves.
    devices = place(
        model, dict.fromkeys(range(gpus), free * 9 // 10 if gpus == 1 else free) | {"cpu": 2**50}
    )
    for run in found["placement"]:
        for name in (run["first"], run["last"]):
            assert device_of(name, devices) == run["device"], name
