"""The worked examples of docs/examples.md, and the shipped scenarios."""

import pytest

MIB, GIB = 2**20, 2**30


@pytest.fixture
def example(shardsim):
    def run(name, *settings):
        flags = [word for setting in settings for word in ("--set", setting)]
        return shardsim.json("run", shardsim.root / f"scenarios/examples/{name}.yaml", *flags)

    return run


def unused(job):
    return job["peak_reserved_bytes"] - job["peak_allocated_bytes"]


def test_a_model_moved_before_sharding_fails_in_init(example):
    oom = example("loading-before")["oom"]
    assert (oom["device"], oom["phase"]) == ("gpu", "init")
    assert oom["requested_bytes"] == 4096 * 11008 * 4 == 172 * MIB
    assert oom["allocated_bytes"] == pytest.approx(15.3 * GIB, rel=0.01)
    assert example("loading-after")["fits"]
    assert example("loading-after", "strategy.init=sharded")["verdict"] == "fits"


def test_fragmentation_fills_a_gpu_that_the_tensors_do_not(example):
    before, after = example("fragmentation-before"), example("fragmentation-after")
    assert before["peak_allocated_bytes"] < 0.65 * before["capacity_bytes"]
    assert before["verdict"] == "marginal"
    assert after["verdict"] == "fits"
    assert unused(after) < unused(before)


def test_zero3_releases_the_same_weights_after_an_evaluation_as_before(example):
    # The reference tool's figure, with DeepSpeed 0.20.3. A step before the evaluation takes 13.0 GiB.
    job = example("fragmentation-before", "workload.seq_len=512", "workload.steps=null")
    assert job["peak_allocated_bytes"] == pytest.approx(15_623_426_560, rel=0.01)


def test_ddp_doubles_a_model_that_only_runs_inference(example):
    wrapped, alone = example("ddp-inference-before"), example("ddp-inference-after")
    assert wrapped["oom"]["phase"] == "init"
    # One bucket for every gradient, in a segment of whole 2 MiB pages.
    assert 0 <= wrapped["oom"]["requested_bytes"] - 2 * wrapped["parameters"] < 2 * MIB
    assert alone["peak_device_bytes"] == pytest.approx(25 * GIB, rel=0.02)
    assert wrapped["peak_device_bytes"] == pytest.approx(2 * alone["peak_device_bytes"], rel=0.02)


def test_sharding_hardly_helps_a_unet_and_checkpointing_does(example):
    sharded = example("unet-before")["peak_allocated_bytes"]
    replicated = example("unet-before", "strategy.sharding=none")["peak_allocated_bytes"]
    assert 0.94 * replicated < sharded < replicated
    assert example("unet-after")["peak_allocated_bytes"] < 0.75 * sharded


def test_a_second_gpu_halves_a_small_network_and_raises_nvidia_smi(example):
    one, two = example("mnist-before"), example("mnist-after")
    for category in ("parameters", "optimizer"):
        assert two["memory_bytes"][category] == pytest.approx(
            one["memory_bytes"][category] / 2, rel=0.1
        )
    assert two["peak_device_bytes"] > one["peak_device_bytes"]


@pytest.mark.parametrize("nodes", [1, 2])
def test_a_second_node_does_not_move_the_limit(example, nodes):
    size = f"cluster.nodes={nodes}"
    assert example("second-node-before", size, "model.n_layer=43")["fits"]
    assert example("second-node-before", size)["oom"]["phase"] == "init"
    assert example("second-node-after", size)["fits"]


def test_dpo_fails_by_its_reference(example):
    assert example("dpo")["model_bytes"]["reference"] > 2 * 8.03e9
    assert not example("dpo")["fits"]
    assert example("dpo", "workload.reference=none")["fits"]


def test_grpo_fails_by_vllms_share(example):
    job = example("grpo")
    assert not job["fits"]
    assert job["model_bytes"]["inference_engine"] == pytest.approx(
        0.55 * job["capacity_bytes"], rel=1e-3
    )
    assert example("grpo", "workload.rollout.gpu_memory_utilization=0.25")["verdict"] == "fits"
    assert example("grpo", "workload.rollout.sleep=true")["fits"]


@pytest.mark.parametrize(
    ("name", "ranks"),
    [
        ("llama-2-7b-fsdp", 8),
        ("gpt-3-175b-4096-gpus", 4096),
        ("llama-3.1-405b-16384-gpus", 16384),
        ("mixtral-8x7b-experts", 64),
    ],
)
def test_the_shipped_scenarios_fit(shardsim, name, ranks):
    job = shardsim.json("run", shardsim.root / f"scenarios/{name}.yaml")
    assert (job["fits"], job["world_size"]) == (True, ranks)
    assert 0.2 < job["mfu"] < 0.7
