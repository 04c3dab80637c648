"""Models by their ids, offline and without PyTorch."""

import json

import pytest

ONE_GPU = ("--cluster", "H100-SXM-80GB", "--set", "workload={mode: eval, seq_len: 16}")
QWEN_7B = 7_615_616_512


def test_every_id_has_its_published_parameter_count(shardsim):
    lines = (shardsim.root / "models/catalogue.jsonl").read_text(encoding="utf-8").splitlines()
    traced = set()
    for row in map(json.loads, lines):
        done = shardsim("run", "--model", row["ids"][-1], *ONE_GPU, "--json", status=None)
        if done.returncode == 0:
            assert json.loads(done.stdout)["parameters"] == row["parameters"], row["ids"]
        else:
            assert f"tools/shardsim trace {row['ids'][-1]} -o" in done.stderr
            traced.add(row["config"]["model_type"])
    assert traced == {"whisper", "mllama"}


@pytest.mark.parametrize(
    "name",
    [
        "qwen/qwen2.5-7b-instruct",
        "unsloth/Qwen2.5-7B-Instruct-bnb-4bit",
        "Qwen/Qwen2.5-7B-Instruct-AWQ",
        "/absent/models/Qwen2.5-7B/",
        "/absent/models--Qwen--Qwen2.5-7B/snapshots/0123abc",
    ],
)
def test_a_copy_is_matched_by_name_and_says_so(shardsim, name):
    summary = shardsim.json("run", "--model", name, *ONE_GPU)
    assert summary["parameters"] == QWEN_7B
    assert any("matched by its name" in warning for warning in summary["warnings"])


@pytest.mark.parametrize("name", ["Qwen/Qwen2.5-33B", "me/Qwen2.5-7B-pruned-5B"])
def test_a_model_of_another_size_is_never_offered(shardsim, name):
    assert "did you mean" not in shardsim("run", "--model", name, *ONE_GPU, status=2).stderr


def test_a_config_on_disk_wins(shardsim):
    folder = shardsim.folder / "Qwen2.5-7B"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "gpt2"}')
    summary = shardsim.json("run", "--model", folder.name, *ONE_GPU)
    assert summary["parameters"] == 124_439_808
    assert summary["warnings"] == []


@pytest.mark.parametrize(
    ("suffix", "bits"), [("AWQ", 4 + 20 / 128), ("GPTQ-Int8", 8 + 24 / 128), ("FP8", 8)]
)
def test_stored_quantization_sets_the_size_of_the_layers_weights(shardsim, suffix, bits):
    def weights(name):
        summary = shardsim.json("run", "--model", name, *ONE_GPU, "--set=workload.precision=bf16")
        return summary["memory_bytes"]["parameters"]

    in_layers = 28 * (2 * 3584 * 3584 + 2 * 3584 * 512 + 3 * 3584 * 18944)
    saved = weights("Qwen/Qwen2.5-7B") - weights(f"Qwen/Qwen2.5-7B-Instruct-{suffix}")
    # The allocator rounds each block up.
    assert saved == pytest.approx(in_layers * (16 - bits) / 8, rel=0.01)


def test_an_unknown_architecture_gives_the_command_that_traces_it(shardsim):
    config = shardsim.folder / "my model.json"
    config.write_text('{"model_type": "mllama"}')
    error = shardsim("run", "--model", config, *ONE_GPU, status=2).stderr
    assert f"tools/shardsim trace '{config}' -o graph.json" in error
    assert "did you mean" not in error
    config.write_text('{"model_type": "lama"}')
    assert "did you mean 'llama'" in shardsim("run", "--model", config, *ONE_GPU, status=2).stderr


def test_every_spelling_of_eight_bits_stores_eight(shardsim):
    def weights(suffix):
        job = ["--cluster=L4-24GB", "--set=workload={mode: eval, seq_len: 128, precision: bf16}"]
        return shardsim.json("run", f"--model=x/Qwen2.5-7B-{suffix}", *job)["memory_bytes"][
            "parameters"
        ]

    assert weights("GPTQ-8bit") == weights("int8") == weights("GPTQ-Int8") > 1.3 * weights("GPTQ")
    assert weights("8bit") == weights("bnb-8bit") > 1.3 * weights("4bit")
