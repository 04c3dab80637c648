"""Flags, `show`, `list`, the schema, imports and bad input, through the executable."""

from __future__ import annotations

import json
import re
import resource
import subprocess

import jsonschema
import pytest
import yaml

SMALL = ("--model", "gpt2", "--cluster", "dgx-a100", "--set", "workload.seq_len=128")
TINY_CONFIG = {"model_type": "gpt2", "n_layer": 2, "n_embd": 64, "n_head": 2}


def test_version_and_list(shardsim):
    assert re.fullmatch(r"shardsim \d+\.\d+\.\d+\n", shardsim("--version").stdout)
    listing = shardsim.json("list")
    assert "llama-2-7b" in listing["models"]
    assert "dgx-h100" in listing["machines"]
    assert "H100-SXM-80GB" in shardsim("list", "gpus").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Usage"),
        (("rnu",), "did you mean 'run'"),
        (("show",), "no scenario"),
        (("show", "--modle", "gpt2"), "did you mean '--model'"),
        (("show", "absent.yaml"), "absent.yaml"),
        (("show", *SMALL, "--model", "gpt2"), "--model"),
        (("show", *SMALL, "--set", "workload.seq_len"), "KEY=VALUE"),
        (
            ("show", *SMALL, "--set", "workload.micro_batch=-1"),
            "--set: workload.micro_batch: found -1",
        ),
        (("show", "--model", "lama-2-7b"), "did you mean 'llama-2-7b'"),
        (("show", "--model", "org/absent"), "Hugging Face cache"),
        (("show", *SMALL, "--set", "model.n_layers=2"), "did you mean 'n_layer'"),
        (("show", *SMALL, "--set", "version=2"), "use a newer one"),
        (("show", *SMALL, "--set", "cluster.nodes=1e6"), "--set: cluster.nodes: 8000000 GPUs"),
    ],
)
def test_bad_arguments_exit_2(shardsim, arguments, message):
    done = shardsim(*arguments, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_full_disk_is_a_failure_and_not_bad_input(shardsim):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [shardsim.path, "list"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 1
    assert "standard output" in done.stderr


def test_show_says_where_each_value_came_from(shardsim):
    (shardsim.folder / "job.yaml").write_text(
        "model: gpt2\ncluster: dgx-a100\nworkload:\n  micro_batch: 2\n"
    )
    (shardsim.folder / "ds.json").write_text('{\n"zero_optimization": {\n"stage": 2}}')
    shown = shardsim(
        "show", "job.yaml", "--deepspeed", "ds.json", "--set", "workload.seq_len=64"
    ).stdout
    for line in (
        "micro_batch: 2 +# job.yaml:4",
        "zero_stage: 2 +# ds.json:3: zero_optimization.stage",
        "precision: fp32 +# ds.json: DeepSpeed's default",
        "seq_len: 64 +# --set",
        "attention: sdpa +# default",
    ):
        assert re.search(f"{line}$", shown, re.MULTILINE), line


@pytest.mark.parametrize(
    "settings",
    [
        (),
        ("cluster.world_size=1", "workload.mode=generate", "workload.new_tokens=2"),
        ("cluster=L4-24GB", "cluster.world_size=2", "workload.lora=true"),
        ("strategy=fsdp_cpu_offload", "workload.global_batch=16", "workload.save={}"),
        ("strategy=deepspeed_stage_3_offload_nvme", "cluster.nodes=2", "workload.eval=true"),
        ("strategy={framework: megatron, tp: 2, pp: 2}", "model.n_layer=4"),
    ],
)
def test_what_show_prints_is_valid_and_gives_the_same_run(shardsim, settings):
    flags = [*SMALL, *(f"--set={setting}" for setting in settings)]
    shown = shardsim("show", *flags).stdout
    assert (
        yaml.safe_load(shown)
        == shardsim.json("show", *flags)
        == shardsim.json("show", "-", stdin=shown)
    )
    assert shardsim.json("run", "-", stdin=shown) == shardsim.json("run", *flags)
    jsonschema.validate(yaml.safe_load(shown), json.loads(shardsim("list", "schema").stdout))


def test_the_schema_accepts_the_examples_and_rejects_mistakes(shardsim):
    schema = json.loads(shardsim("list", "schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    validator = jsonschema.Draft7Validator(schema)
    for path in (shardsim.root / "scenarios/cases").rglob("*.jsonl"):
        validator.validate(json.loads(path.read_text().splitlines()[0])["scenario"])
    for path in (shardsim.root / "scenarios").rglob("*.yaml"):
        if path.parent.name != "recipes":
            validator.validate(yaml.safe_load(path.read_text()))
    for mistake in (
        {"strategy": {"options": {"sub_group_size": "large"}}},
        {"workload": {"seqlen": 1}},
        {"strategy": {"zero_stage": 4}},
        {"workload": "train"},
    ):
        assert not validator.is_valid(mistake)


def test_the_layer_table_adds_up_to_the_model(shardsim):
    layers = shardsim.json("show", *SMALL, "--layers")
    assert sum(layer["parameters"] for layer in layers) == 124_439_808
    assert "124439808" in shardsim("show", *SMALL, "--layers").stdout.splitlines()[-1]


def test_a_model_is_found_in_the_hugging_face_cache(shardsim):
    repository = shardsim.folder / "hub/models--Acme--Tiny"
    for revision, layers in (("old", 1), ("abc", 3), ("other", 5)):
        (repository / "snapshots" / revision).mkdir(parents=True)
        config = json.dumps({**TINY_CONFIG, "n_layer": layers})
        (repository / "snapshots" / revision / "config.json").write_text(config)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("abc")
    assert (
        shardsim.json("show", "--model", "acme/tiny", "--cluster", "dgx-a100")["model"]["n_layer"]
        == 3
    )


def test_files_from_powershell_in_odd_folders(shardsim):
    folder = shardsim.folder / "mes données"
    folder.mkdir()
    (folder / "config.json").write_text(
        json.dumps(TINY_CONFIG, indent=1), encoding="utf-16", newline="\r\n"
    )
    scenario = "model: config.json\ncluster: DGX-A100\n"
    (folder / "job.yaml").write_text(scenario, encoding="utf-8-sig", newline="\r\n")
    clean = json.dumps({"model": TINY_CONFIG, "cluster": "dgx-a100"})
    assert shardsim.json("run", folder / "job.yaml") == shardsim.json("run", "-", stdin=clean)


def test_a_scenario_copied_from_a_page_reads_the_same(shardsim):
    network = "cluster: {machine: dgx-a100, network: {gbps_per_node: %s}}\nmodel: gpt2\n"
    copied = shardsim.json("show", "-", stdin="```yaml\n" + network % "50 GB/s" + "```\n")
    assert copied == shardsim.json("show", "-", stdin=network % 400)


def test_rounding_by_size_is_named_as_not_modelled(shardsim):
    conf = "allocator=roundup_power2_divisions:[256:4,>:1],expandable_segments:True"
    done = shardsim("show", *SMALL, "--set", conf)
    assert "expandable_segments: true" in done.stdout
    assert "set allocator.roundup_power2_divisions instead" in done.stderr


def test_a_launch_command_is_never_executed(shardsim):
    command = "touch a; torchrun t.py --run_name $(touch b) --project `touch c` > d && touch e"
    assert shardsim.json("show", *SMALL, "--launch", command)["cluster"]["world_size"] == 1
    assert list(shardsim.folder.iterdir()) == []


def alias_bomb() -> str:
    return "k0: &k0 [x]\n" + "".join(f"k{i + 1}: &k{i + 1} [{f'*k{i}, ' * 9}]\n" for i in range(30))


@pytest.mark.parametrize(
    "make",
    [
        alias_bomb,
        lambda: "# padding\n" * 2_000_000,
        lambda: "[" * 10_000_000,
        lambda: "a: " + "[" * 1_000_000,
        lambda: "- " * 500_000,
        lambda: "[" + "1," * 5_000_000 + "1]",
        lambda: "a: [" + "1," * 400_000 + "1]",
    ],
    ids=["aliases", "oversized", "deep json", "deep flow", "deep block", "long json", "long flow"],
)
def test_hostile_documents_meet_a_limit_in_bounded_memory(shardsim, make):
    (shardsim.folder / "big.yaml").write_text(make())

    def cap() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    assert "limit" in shardsim("run", "big.yaml", status=2, preexec_fn=cap).stderr


def test_every_sample_configuration_runs(shardsim, shared):
    missing = []
    for kind in ("accelerate", "deepspeed"):
        for path in sorted((shared / "samples" / kind).iterdir()):
            if "deepspeed_config_file:" in path.read_text():
                assert "is missing" in shardsim("run", *SMALL, f"--{kind}", path, status=2).stderr
                missing.append(path.name)
            else:
                assert shardsim.json("run", *SMALL, f"--{kind}", path)["step_time_s"] > 0, path
    assert len(missing) == 2
