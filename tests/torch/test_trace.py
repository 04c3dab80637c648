"""`shardsim trace`, `shardsim.trace`, and tracing on first use."""

import json

import pytest
import torch
from torch import nn

import shardsim

SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 100}
UNKNOWN = {"model_type": "starcoder2", "num_attention_heads": 4, "num_key_value_heads": 2, **SIZES}
JOB = ("--cluster", "L4-24GB", "--set", "workload={precision: bf16, seq_len: 128}", "--json")


@pytest.mark.filterwarnings("ignore:traced model")
def test_a_module_is_traced_and_left_as_it_was(tmp_path):
    module = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 8))
    before = module[0].weight.clone()
    shardsim.trace(module, torch.ones(2, 32), tmp_path / "mlp.json")
    assert torch.equal(module[0].weight, before)
    assert module[0].weight.grad is None

    run = shardsim.run(
        model=tmp_path / "mlp.json", cluster="L4-24GB", set={"workload.micro_batch": 100}
    )
    assert run["parameters"] == sum(weight.numel() for weight in module.parameters())
    # The input takes no gradient, so the first layer has one matmul less.
    assert run["flops_per_step"] == 2 * 100 * (2 * 32 * 64 + 3 * 64 * 8)
    assert any("mean squared error" in warning for warning in run["warnings"])


def test_an_unknown_architecture_is_traced_once(command, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(UNKNOWN))
    first = command("run", "--model", "config.json", *JOB).stdout
    assert json.loads(first)["fits"]
    again = command("run", "--model", "config.json", *JOB, SHARDSIM_PYTHON="/absent/python")
    assert again.stdout == first


def test_a_models_own_code_runs_only_with_the_flag(command, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnForCausalLM"}
    config = UNKNOWN | {"model_type": "own", "auto_map": classes}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(
        f"""
from transformers import LlamaConfig, LlamaForCausalLM
open({str(tmp_path / "ran")!r}, "w").close()
class OwnConfig(LlamaConfig):
    model_type = "own"
class OwnForCausalLM(LlamaForCausalLM):
    config_class = OwnConfig
"""
    )
    assert "--trust-remote-code" in command("run", "--model", "model", *JOB, status=2).stderr
    assert not (tmp_path / "ran").exists()
    only = ("--precision", "half", "--attention", "sdpa")
    command("trace", "model", "-o", "own.json", "--trust-remote-code", *only)
    assert (tmp_path / "ran").exists()
    assert json.loads(command("run", "--model", "own.json", *JOB).stdout)["fits"]


def test_a_function_that_fails_is_reported_with_its_line(command, tmp_path):
    (tmp_path / "net.py").write_text("def build():\n    return 1 / 0\n")
    error = command("trace", "net.py:build", "-o", "net.json", status=2).stderr
    assert "ZeroDivisionError at net.py:2" in error
    assert not (tmp_path / "net.json").exists()
