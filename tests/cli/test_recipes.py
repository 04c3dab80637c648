"""Other tools' recipes go in as they are, and patches come out."""

import json
import shutil
import subprocess
import sys

import pytest

ALL_PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
# What each file of scenarios/recipes says, with its tool's defaults.
EXPECTED = {
    "llamafactory.yaml": {
        "trainer": "llamafactory", "seq_len": 8192, "grad_accum": 8, "checkpointing": "full",
        "precision": "bf16", "autocast": "bf16", "lora.rank": 16, "lora.targets": ALL_PROJECTIONS,
        "expandable_segments": True,
    },
    "axolotl.yml": {
        "trainer": "axolotl", "micro_batch": 4, "packing": True, "optimizer": "adamw-8bit",
        "precision": "bf16", "lora.rank": 32,
    },
    "trl.sh": {
        "trainer": "trl", "world_size": 2, "micro_batch": 16, "precision": "bf16-mixed",
        "checkpointing": "none", "loss": "chunked",
    },
    "handbook-dpo.yaml": {
        "trainer": "trl", "objective": "dpo", "seq_len": 4096, "checkpointing": "full",
        "precision": "bf16",
    },
    "swift.sh": {"trainer": "swift", "grad_accum": 8, "zero_stage": 2, "lora": None},
    "megatron-swift.sh": {
        "framework": "megatron", "tp": 2, "zero_stage": 1, "global_batch": 32, "loss": "fused",
        "precision": "bf16-mixed", "seq_len": 4096,
    },
    "megatron.sbatch": {
        "world_size": 8, "gpus_per_node": 4, "host_memory": "200 GiB", "global_batch": 128,
        "model_type": "llama", "intermediate_size": 5440, "tie_word_embeddings": False,
    },
    "torchtune_single_device.yaml": {
        "framework": "single", "precision": "bf16", "loss": "chunked", "lora.dtype": "bf16",
        "lora.targets": ["q_proj", "o_proj", "gate_proj", "up_proj", "down_proj"],
        "optimizer_impl": "fused", "seq_len": 4096,
    },
    "torchtitan.toml": {
        "framework": "fsdp2", "micro_batch": 4, "reduce_dtype": "fp32", "checkpointing": "none",
        "hidden_size": 2048,
    },
    "litgpt.yaml": {
        "world_size": 1, "global_batch": 16, "loss": "chunked", "checkpointing": "none",
        "lora.targets": ["q_proj", "v_proj", "gate_proj", "up_proj", "down_proj"],
    },
    "verl.sh": {
        "objective": "grpo", "seq_len": 1024, "global_batch": 128, "world_size": 2,
        "framework": "fsdp1", "reference": "none", "rollout.sleep": True, "rollout.prompt_len": 256,
    },
    "openrlhf.sh": {
        "objective": "dpo", "offload.optimizer": "cpu", "global_batch": 64, "micro_batch": 4,
        "zero_stage": 2, "checkpointing": "none",
    },
}  # fmt: skip
CLUSTER = ("--cluster", "L4-24GB")


def found_in(shown, key):
    for group in ("software", "cluster", "workload", "strategy", "allocator", "model"):
        value = shown.get(group)
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value is not None:
            return value
    return None


@pytest.fixture
def recipes(shardsim):
    shutil.copytree(shardsim.root / "scenarios/recipes", shardsim.folder, dirs_exist_ok=True)
    return shardsim


def write(shardsim, name, text):
    (shardsim.folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def shown_keys(shardsim, *arguments, keys):
    shown = shardsim.json("show", *arguments, "--cluster", "dgx-h100")
    return {key: found_in(shown, key) for key in keys}


def apply_patch(shardsim, number, *job):
    # Bytes, so that line ends stay as they are.
    command = [shardsim.path, "advise", *job, "--patch", str(number)]
    options = {"cwd": shardsim.folder, "env": shardsim.environment, "capture_output": True}
    done = subprocess.run(command, check=True, **options)
    subprocess.run(["patch", "-p0", "--fuzz=0"], input=done.stdout, check=True, **options)
    return done.stdout.decode()


@pytest.mark.parametrize("name", EXPECTED)
def test_a_recipe_is_read_whole_with_its_tools_defaults(recipes, name):
    done = recipes("show", name, *CLUSTER, "--json")
    shown = json.loads(done.stdout)
    assert {key: found_in(shown, key) for key in EXPECTED[name]} == EXPECTED[name]
    assert "unmodelled" not in shown
    assert "are not read" not in done.stderr


@pytest.mark.parametrize("name", EXPECTED)
def test_the_first_patch_makes_a_failing_recipe_fit(recipes, name):
    before = recipes.json("run", name, *CLUSTER)
    assert not before["fits"]
    promised = recipes.json("advise", name, *CLUSTER)[0]
    old = (recipes.folder / name).read_text()
    apply_patch(recipes, 1, name, *CLUSTER)
    after = recipes.json("run", name, *CLUSTER)
    assert after["verdict"] == "fits"
    for key in ("needed_bytes", "step_time_s"):
        assert after[key] == promised[key]
    assert after["tokens_per_step"] == before["tokens_per_step"]
    new = (recipes.folder / name).read_text()
    assert all("#" + line.partition("#")[2] in new for line in old.splitlines() if "#" in line)


@pytest.mark.parametrize("name", ["llamafactory.yaml", "swift.sh", "axolotl.yml", "trl.sh"])
def test_every_suggestion_is_what_its_flags_and_its_patch_give(recipes, name):
    original = (recipes.folder / name).read_text()
    suggestions = recipes.json("advise", name, *CLUSTER)
    for number, suggestion in enumerate(suggestions, 1):
        write(recipes, name, original)
        flags = [f"--set={key}={json.dumps(value)}" for key, value in suggestion["set"].items()]
        by_flags = recipes.json("run", name, *CLUSTER, *flags)
        assert by_flags["needed_bytes"] == suggestion["needed_bytes"], suggestion["set"]
        assert all(change["framework_options"] for change in suggestion["changes"])
        apply_patch(recipes, number, name, *CLUSTER)
        assert recipes.json("run", name, *CLUSTER)["needed_bytes"] == suggestion["needed_bytes"]


def test_advice_speaks_the_recipes_words_and_lists_the_halved_batch(recipes):
    assert "enable_liger_kernel: true" in recipes("advise", "llamafactory.yaml", *CLUSTER).stdout
    halved = {"workload.micro_batch": 2, "workload.grad_accum": 4}
    cluster = ("--cluster", "RTX5090-32GB")
    assert halved in [each["set"] for each in recipes.json("advise", "axolotl.yml", *cluster)]


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: b"\xef\xbb\xbf" + text.rstrip().encode(),
        lambda text: ("# caf\xe9\n" + text).encode("latin-1"),
    ],
    ids=["crlf", "bom", "latin-1"],
)
@pytest.mark.parametrize("name", ["llamafactory.yaml", "torchtitan.toml", "trl.sh"])
def test_a_file_as_people_save_it_is_read_and_patched_alike(recipes, name, save):
    clean = recipes.json("run", name, *CLUSTER)
    saved = write(recipes, "my job", save((recipes.folder / name).read_text()))
    assert recipes.json("run", saved, *CLUSTER)["needed_bytes"] == clean["needed_bytes"]
    apply_patch(recipes, 1, saved, *CLUSTER)
    assert recipes.json("run", saved, *CLUSTER)["fits"]


@pytest.mark.parametrize(
    "text",
    [
        "model: llama-2-7b  # Mine.\ncluster: dgx-a100\nworkload: {micro_batch: 2}\nstrategy: ddp\n",
        "model: llama-2-7b\ncluster: dgx-a100\nworkload.micro_batch: 2\n",
        '{"model": "llama-2-7b", "cluster": "dgx-a100", "workload": {"micro_batch": 2}}',
    ],
)
def test_a_scenario_is_patched_too(shardsim, text):
    promised = shardsim.json("advise", write(shardsim, "job.yaml", text))
    for number in (1, len(promised)):
        apply_patch(shardsim, number, write(shardsim, "job.yaml", text))
        assert (
            shardsim.json("run", "job.yaml")["step_time_s"] == promised[number - 1]["step_time_s"]
        )
    assert (
        "from 1 to"
        in shardsim("advise", write(shardsim, "job.yaml", text), "--patch", 99, status=2).stderr
    )


def test_a_patch_reaches_the_files_that_a_script_names(shardsim):
    config = {
        "train_micro_batch_size_per_gpu": 8,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": 1},
    }
    write(shardsim, "ds.json", json.dumps(config, indent=2))
    command = "deepspeed t.py --model_name_or_path llama-2-7b --max_length 2048 --deepspeed ds.json"
    write(
        shardsim, "go.sh", command + " --per_device_train_batch_size 8 --gradient_checkpointing\n"
    )
    assert "--- ds.json" in apply_patch(shardsim, 1, "go.sh", "--cluster", "L40S-48GB")
    assert shardsim.json("run", "go.sh", "--cluster", "L40S-48GB")["fits"]


def test_round_robin_gradients_are_advised_and_written(shardsim):
    zero = {"stage": 2, "overlap_comm": True, "offload_optimizer": {"device": "cpu"}}
    config = {"bf16": {"enabled": True}, "zero_optimization": zero}
    write(shardsim, "ds.json", json.dumps(config, indent=2))
    job = ["--model=llama-2-7b", "--cluster=L4-24GB", "--deepspeed=ds.json"]
    job += [
        "--set=cluster.world_size=4",
        "--set=workload.seq_len=512",
        "--set=workload.checkpointing=full",
    ]
    key = "strategy.options.round_robin_gradients"
    number, way = next(
        (number, way)
        for number, way in enumerate(shardsim.json("advise", *job), 1)
        if key in way["set"]
    )
    apply_patch(shardsim, number, *job)
    assert shardsim.json("show", *job)["strategy"]["options"]["round_robin_gradients"]
    assert shardsim.json("run", *job)["step_time_s"] == way["step_time_s"]


def test_a_command_given_as_text_is_printed_changed(shardsim):
    command = (
        "trl sft --model_name_or_path qwen2.5-0.5b --max_length 8192 --gradient_checkpointing false"
    )
    done = shardsim("advise", "--launch", command, *CLUSTER, "--patch", 1)
    assert done.stdout == ""
    changed = done.stderr.partition("Change it to:\n")[2]
    assert shardsim.json("run", "--launch", changed, *CLUSTER)["fits"]


def test_an_unknown_program_gets_no_verdict_until_its_keys_are_set(shardsim):
    job = [
        write(shardsim, "go.sh", "torchrun --nproc_per_node 2 own.py --rows 1"),
        "--model=gpt2",
        *CLUSTER,
    ]
    report = shardsim("run", *job, "--require-fit", status=3).stdout
    assert report.startswith("NOT THE WHOLE JOB")
    assert "FITS" not in report
    assert "FAILS" not in report
    (text,) = shardsim.json("run", *job)["unmodelled"]
    settings = [
        "strategy.framework=ddp",
        "workload.precision=bf16",
        "workload.micro_batch=1",
        "workload.seq_len=64",
    ]
    assert all(setting.partition("=")[0] in text for setting in settings)
    known = shardsim.json("run", *job, "--require-fit", *(f"--set={each}" for each in settings))
    assert (known["verdict"], known["unmodelled"]) == ("fits", [])


@pytest.mark.parametrize(
    ("line", "warns", "matters"),
    [
        ("use_galore: true", True, True),
        ("cutof_len: 64", True, True),
        ("enable_liger_kernel: ture", True, True),
        ("upcast_layernorm: true", True, False),
        ("use_galore: false", False, False),
        ("quantization_method: bnb", False, False),
        ("max_length: 7", False, False),
    ],
)
def test_an_option_that_is_not_read_is_classed(recipes, line, warns, matters):
    name = write(recipes, "r.yaml", (recipes.folder / "llamafactory.yaml").read_text() + line)
    job = [name, "--cluster", "dgx-h100"]
    found, option = recipes.json("run", *job), line.partition(":")[0]
    assert any(option in text for text in found["warnings"]) == warns
    assert any(option in text for text in found["unmodelled"]) == matters
    assert found["verdict"] == ("marginal" if matters else "fits")
    assert recipes.json("run", *job, "--set=unmodelled=[]")["verdict"] == "fits"
    assert (
        recipes.json("run", "-", stdin=recipes("show", *job).stdout)["verdict"] == found["verdict"]
    )


def test_a_repeated_key_takes_its_last_value_with_a_warning(recipes):
    text = (recipes.folder / "axolotl.yml").read_text() + "micro_batch_size: 1\n"
    done = recipes("show", write(recipes, "r.yml", text), *CLUSTER, "--json")
    assert json.loads(done.stdout)["workload"]["micro_batch"] == 1
    assert "r.yml:16: micro_batch_size is given twice" in done.stderr


def test_a_bad_value_in_a_script_is_refused_with_its_line(recipes):
    text = (recipes.folder / "trl.sh").read_text().replace("8192", "long")
    assert (
        "s.sh:6: --max_length"
        in recipes("run", write(recipes, "s.sh", text), *CLUSTER, status=2).stderr
    )
    assert (
        "t.toml:2"
        in recipes("run", write(recipes, "t.toml", "[training]\nseq_len = = 1"), status=2).stderr
    )


def test_toml_keeps_other_alphabets_in_strings_and_refuses_them_outside(recipes):
    text = (recipes.folder / "torchtitan.toml").read_text()
    odd = write(recipes, "a.toml", text.replace("[training]", '[training]\n"длина" = 7'))
    assert "длина" in recipes("show", odd, *CLUSTER).stderr
    bad = write(recipes, "b.toml", "[training]\nseq_len = 2°48")
    assert "b.toml:2" in recipes("run", bad, *CLUSTER, status=2).stderr


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("trl sft", {"precision": "bf16-mixed", "checkpointing": "full", "seq_len": 1024}),
        ("trl sft --accelerate_config zero3", {"zero_stage": 3}),
        ("trl sft --fp16", {"precision": "fp16-mixed"}),
        ("CUDA_VISIBLE_DEVICES=2,3 swift sft", {"framework": "device_map", "world_size": 2}),
        ("axolotl train --sequence-parallel-degree 2", {"cp": 2, "sharding": "none"}),
        ("llamafactory-cli train --flash_attn fa2 --use_unsloth_gc", {"attention": "flash", "offload.activations": "cpu"}),
        ("llamafactory-cli train --stage dpo --enable_liger_kernel", {"kernels": "fused", "loss": "standard"}),
        ("litgpt finetune_full --devices 4", {"framework": "fsdp1", "checkpointing": "full", "global_batch": 16}),
        ("deepspeed --module openrlhf.cli.train_sft --ds.zero_stage 3 --ds.adam_offload --data.max_len 64",
         {"zero_stage": 3, "offload.optimizer": "cpu", "seq_len": 64}),
        ("python -m verl.trainer.main_ppo actor_rollout_ref.actor.use_dynamic_bsz=True", {"micro_batch": 16}),
        ("torchrun --nproc_per_node 8 -m torchtitan.train --parallelism.pipeline_parallel_degree 2",
         {"pp": 2, "micro_batch": 1, "grad_accum": 8, "checkpointing": {"every": 2}}),
        ("#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=4\nsrun python t.py", {"world_size": 8, "gpus_per_node": 4}),
        ("#SBATCH --gpus=4\nllamafactory-cli train", {"world_size": 4}),
        ("torchrun t.py\n  --max_length 64\n  # --bf16 \\\n  --fp16 \\ # Old cards.\n --max_steps `expr 6 \\* 2`",
         {"seq_len": 64, "precision": "fp16-mixed"}),
        ("A=''\n" + 'A="$A --note_with_a_long_name some-words-that-are-kept"\n' * 300 + "torchrun t.py $A --max_length 8",
         {"seq_len": 8}),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)  # fmt: skip
def test_commands_as_people_write_them(shardsim, command, expected):
    assert (
        shown_keys(shardsim, "--launch", command, "--model=llama-3.2-1b", keys=expected) == expected
    )


def test_trls_defaults_are_those_of_its_release(shardsim):
    job = ["--launch", "trl sft", "--model=gpt2", "--set=software.trl=0.18"]
    expected = {"precision": "fp32", "checkpointing": "none", "loss": "standard"}
    assert shown_keys(shardsim, *job, keys=expected) == expected


def test_megatrons_arguments_give_the_models_parameters(shardsim):
    def parameters(shape):
        command = f"torchrun pretrain_gpt.py --num-layers 2 --hidden-size 256 --num-attention-heads 4 --seq-length 64 --vocab-size 1000 {shape}"
        return shardsim.json("run", "--launch", command, *CLUSTER)["parameters"]

    embedding, attention, norms = 1024 * 256, 4 * 256 * 256, 2 * 256
    gated = "--swiglu --ffn-hidden-size 512 --position-embedding-type rope"
    assert parameters(gated) == embedding + 2 * (attention + 3 * 256 * 512 + norms) + 256
    experts = 4 * (3 * 256 * 512 + 256)
    assert (
        parameters(gated + " --num-experts 4")
        == embedding + 2 * (attention + experts + norms) + 256
    )
    assert parameters("") == embedding + 64 * 256 + 2 * (12 * 256 * 256 + 13 * 256) + 2 * 256


def test_nothing_in_a_script_is_executed(shardsim):
    text = "touch a\nX=$(touch b) Y=`touch c`\npython t.py --output_dir $(touch d) --max_length $(expr 4 + $(touch e))"
    shardsim("run", write(shardsim, "s.sh", text), "--model=gpt2", *CLUSTER, status=2)
    assert [path.name for path in shardsim.folder.iterdir()] == ["s.sh"]


@pytest.mark.parametrize(
    ("name", "gpu"),
    [
        ("NVIDIA GeForce RTX 4090", "RTX4090-24GB"),
        ("A100-SXM4-40GB", "A100-SXM-40GB"),
        ("rtx 3060", "RTX3060-12GB"),
        ("NVIDIA L20D", "B300-288GB"),
        ("NVIDIA L20", "L20-48GB"),
    ],
)
def test_a_gpu_may_be_named_as_nvidia_smi_prints_it(shardsim, name, gpu):
    report = shardsim("run", "--model=gpt2", "--cluster", name).stdout
    assert f"8 x {gpu}" in report
    assert "taken for a node of 8" in report
    one = shardsim("run", "--model=gpt2", "--cluster", name, "--set=cluster.world_size=1").stdout
    assert "taken for a node" not in one


@pytest.mark.parametrize("folder", ["recipes", "scripts", "reports"])
def test_the_shared_inputs_are_read_right(shardsim, shared, folder):
    checks = shared / "inputs" / folder / "checks.jsonl"
    command = [sys.executable, shared / "tools/check_inputs.py", "--bin", shardsim.path, checks]
    done = subprocess.run(
        command, capture_output=True, text=True, env=shardsim.environment, check=False
    )
    assert done.returncode == 0, done.stdout


def test_one_common_flag_does_not_make_a_script_llama_factorys(shardsim):
    line = "python train.py --per_device_train_batch_size 1 --max_length 512"
    line += " --lora_r 8 --quantization_bit 4"
    shown = shardsim.json("show", "--model=llama-2-7b", "--cluster=dgx-a100", "--launch", line)
    assert shown["software"]["trainer"] != "llamafactory"
    assert shown["workload"]["seq_len"] == 512
