"""Draws the scenarios of summaries.tsv.

Each scenario is seeded by its name, so adding a family leaves the others as they are. Changing a
function that draws changes its scenarios and with them the table, so add a family instead.
"""

import random

from golden_imports import draw_accelerate, draw_deepspeed_file, draw_launch, draw_lightning
from golden_models import CONFIGS, RESIDUAL_NETWORK, TOKEN_NETWORK, VOLUME_NETWORK, tiny

MACHINES = ["dgx-a100", "dgx-h100", "dgx-1", "aws-p4d", "aws-g5", "pcie4-server", "mi300x-node"]
FLAG = (True, False)
OPTION = "strategy.options."


class Draw(dict):
    """A scenario with dotted keys, and the random numbers that fill it in."""

    def __init__(self, name):
        super().__init__()
        # Only random() is promised to give the same numbers in every version of Python.
        self.random = random.Random(name).random

    def pick(self, *choices):
        return choices[int(self.random() * len(choices))]

    def one_in(self, count):
        return self.random() * count < 1

    def choose(self, key, *choices):
        """Sets the key to one of the choices, where None keeps the default, and returns that."""
        value = self.pick(*choices)
        if value is not None:
            self[key] = value
        return value

    def maybe(self, key, *choices):
        """Sets the key in one scenario out of three."""
        return self.choose(key, *choices) if self.one_in(3) else None


def draw_cluster(job, least_gpus=1):
    job.choose("cluster.machine", *MACHINES)
    world = job["cluster.world_size"] = max(job.pick(1, 2, 4, 8, 8, 16, 16, 32), least_gpus)
    job["cluster.nvme"] = {"read": "6 GB/s", "write": "3 GB/s"}
    job.maybe("cluster.network", "roce", {"kind": "ethernet", "gbps_per_node": 25})
    job.maybe("cluster.p2p", None, False)
    job.maybe("cluster.cpu_cores", None, 16)
    if job.one_in(5):
        slowdown = job.pick(1.1, 1.5, 4.0)
        job["cluster.stragglers"] = [{"rank": job.pick(*range(world)), "slowdown": slowdown}]
    return world


def draw_ddp(job):
    job.maybe("strategy.no_sync", *FLAG)
    job.maybe(OPTION + "bucket_cap_mb", 1, 25)
    for option in ("gradient_as_bucket_view", "find_unused_parameters", "broadcast_buffers"):
        job.choose(OPTION + option, None, *FLAG)


def draw_fsdp(job):
    sharding = job.choose(
        "strategy.sharding", "full", "full", "grad_op", "hybrid", "hybrid_grad_op", "none"
    )
    job.choose("strategy.wrap", "layer", "layer", "none", {"min_params": 100_000})
    job.choose("strategy.no_sync", None, *FLAG)
    job.maybe("strategy.offload.params", "cpu")
    splits_in_pairs = job["cluster.world_size"] > 1 and "strategy.tp" not in job
    if splits_in_pairs and sharding.startswith("hybrid"):
        job.maybe("strategy.shard_size", 2)
    if job["strategy.framework"] == "fsdp2":
        job.choose(OPTION + "pin_memory", None, *FLAG)
        pairs = 2 if splits_in_pairs and sharding == "full" else None
        job.choose(OPTION + "reshard_after_forward", None, pairs, *FLAG)
        return
    job.choose(OPTION + "backward_prefetch", "BACKWARD_PRE", "BACKWARD_POST", "none")
    for name in ("limit_all_gathers", "forward_prefetch", "use_orig_params", "sync_module_states"):
        job.choose(OPTION + name, *FLAG)


def draw_deepspeed(job, stage):
    job["strategy.zero_stage"] = stage
    for option in ("overlap_comm", "pin_memory", "use_multi_rank_bucket_allreduce"):
        job.maybe(OPTION + option, *FLAG)
    job.maybe(OPTION + "grad_accum_dtype", "fp32")
    job.maybe(OPTION + "contiguous_gradients", False)
    job.maybe(OPTION + "gradient_clipping", 0)
    job.choose(OPTION + "reduce_bucket_size", None, "auto", 100_000, 2_000_000)
    if job.maybe(OPTION + "bf16_master_weights_and_grads", None, True):
        job.choose(OPTION + "bf16_optimizer_states", *FLAG)
    if stage in (1, 2):
        job.choose("strategy.offload.optimizer", None, "cpu")
    if stage == 3:
        draw_zero3(job)


def draw_zero3(job):
    optimizer = job.choose("strategy.offload.optimizer", None, None, "cpu", "nvme")
    parameters = job.choose("strategy.offload.params", None, None, "cpu", "nvme")
    job.choose(OPTION + "sub_group_size", None, 100_000)
    job.choose(OPTION + "stage3_prefetch_bucket_size", None, "auto", 0, 300_000)
    job.choose(OPTION + "stage3_max_live_parameters", None, 500_000)
    job.choose(OPTION + "stage3_max_reuse_distance", None, 0, 1_000_000)
    job.maybe(OPTION + "stage3_param_persistence_threshold", "auto", 0)
    job.maybe(OPTION + "stage3_model_persistence_threshold", 70_000)
    job.maybe(OPTION + "stage3_gather_16bit_weights_on_model_save", False)
    job.maybe(OPTION + "zero_quantized_weights", True)
    job.maybe(OPTION + "zero_quantized_gradients", True)
    if job["cluster.world_size"] > 1 and "strategy.tp" not in job:
        job.maybe(OPTION + "zero_hpz_partition_size", 2)
    if optimizer == "cpu":
        job.maybe(OPTION + "ratio", 0.5)
    if optimizer == "nvme":
        job.maybe(OPTION + "buffer_count", 8)
        job.choose(OPTION + "pipeline_read", *FLAG)
        job.choose(OPTION + "pipeline_write", *FLAG)
    if parameters == "nvme":
        job.choose(OPTION + "max_in_cpu", None, 0, 200_000)
        job.maybe(OPTION + "param_buffer_count", 8)
        job.maybe(OPTION + "buffer_size", 20_000_000)


def draw_megatron(job):
    job.choose("strategy.zero_stage", 0, 1)
    if job.choose(OPTION + "overlap_grad_reduce", *FLAG):
        job.choose(OPTION + "overlap_param_gather", *FLAG)
        job.choose(OPTION + "bucket_size", None, 500_000)


def draw_strategy(job, name):
    """`name` is a framework, or zero0 to zero3."""
    job["strategy.framework"] = "deepspeed" if name.startswith("zero") else name
    job.choose("strategy.init", None, None, "rank0", "full", "device")
    job.maybe("strategy.load_dtype", "fp32", "bf16")
    job.maybe("strategy.offload.activations", None, "cpu")
    if name == "single":
        job["cluster.world_size"] = 1
        job.pop("cluster.stragglers", None)
        return
    job.maybe("strategy.reduce_dtype", "fp32", "bf16")
    if name.startswith("zero"):
        draw_deepspeed(job, int(name[-1]))
    else:
        {"ddp": draw_ddp, "megatron": draw_megatron}.get(name, draw_fsdp)(job)


def draw_pass(job):
    job.choose("workload.micro_batch", 1, 2, 16)
    mixed = ("bf16-mixed", "bf16-mixed", "fp16-mixed")
    job.choose("workload.precision", "fp32", "tf32", "bf16", "fp16", *mixed)
    if job["cluster.machine"] == "dgx-h100":
        job.maybe("workload.precision", "fp8-mixed")
    job.choose("workload.attention", "eager", "sdpa", "flash")
    job.choose("workload.kernels", "eager", "eager", "compiled", "fused")


def draw_training(job):
    stages = job.get("strategy.pp", 1)
    job["workload.grad_accum"] = stages * job.pick(1, 1, 2, 3)
    job.choose(
        "workload.checkpointing", None, None, "full", "selective", {"every": 2}, {"fraction": 0.5}
    )
    optimizers = ["adamw", "adamw", "adam", "sgd", "sgd-momentum", "adadelta", "lion", "adafactor"]
    if not job.keys() & {"strategy.offload.optimizer", "strategy.offload.params"}:
        optimizers += ["adamw-8bit", "paged-adamw", "paged-adamw-8bit"]
    if job.choose("workload.optimizer", *optimizers) in ("adamw", "adam", "sgd"):
        job.maybe("workload.optimizer_impl", "foreach", "fused", "loop")
    if job.one_in(4):
        job["workload.eval"] = {
            "micro_batch": 2,
            "samples": 6 * job["cluster.world_size"],
            "keep_logits": job.pick(*FLAG),
            "accumulation_steps": job.pick(0, 2),
        }
    if job.one_in(3):
        job["workload.save"] = {
            "state_dict": job.pick("full", "full", "sharded"),
            **{key: job.pick(*FLAG) for key in ("to_cpu", "rank0_only", "optimizer")},
        }


def draw_language_workload(job, modes=("train",) * 4 + ("eval", "generate")):
    draw_pass(job)
    job.choose("workload.seq_len", 128, 512)
    job.maybe("workload.loss", "fused", "chunked", "fused_linear")
    if job.one_in(4):
        job["workload.lora"] = {
            "rank": job.pick(8, 64),
            "targets": job.pick(["q_proj", "v_proj"], ["o_proj", "down_proj"]),
            "dropout": job.pick(0, 0.1),
            "dtype": job.pick("fp32", "bf16"),
        }
        job.choose("workload.quantize", None, "nf4", "int8")
    mode = job.choose("workload.mode", *modes)
    if mode == "generate":
        job["workload.new_tokens"] = 3
        job.maybe("workload.quantize", "nf4", "int8")
    if mode == "train":
        draw_training(job)


def any_strategy(job):
    return job.pick("single", "ddp", "fsdp1", "fsdp2", "zero1", "zero2", "zero3", "megatron")


def data_parallel(job, strategy):
    draw_cluster(job)
    draw_strategy(job, strategy)
    model_type = job.pick("llama", "llama", "llama", "gpt2", "mixtral")
    job["model"] = tiny(
        model_type, num_hidden_layers=job.pick(1, 2, 3), tie_word_embeddings=job.pick(*FLAG)
    )
    draw_language_workload(job)
    if job.one_in(8):
        job |= {"workload.seq_len": {"min": 64, "max": 512, "seed": 7}, "workload.steps": 3}
    job.maybe(
        "allocator",
        {"expandable_segments": True},
        {"max_split_size_mb": 32, "max_non_split_rounding_mb": 64},
        {"roundup_power2_divisions": 4, "large_segment_size_mb": 32},
        {"pinned_max_round_threshold_mb": 1, "pinned_max_cached_size_mb": 1},
    )


def model_parallel(job):
    tp, cp = job.choose("strategy.tp", 1, 2, 4), job.choose("strategy.cp", 1, 1, 2)
    pp = job.choose("strategy.pp", 1, 2, 2, 4)
    draw_cluster(job, least_gpus=tp * cp * pp)
    zero = job.pick("zero0", "zero1") if pp > 1 else job.pick("zero1", "zero2", "zero3")
    draw_strategy(job, job.pick("fsdp2", zero, "megatron", "megatron"))
    if tp > 1 and job.choose("strategy.sequence_parallel", *FLAG):
        job.choose(OPTION + "tp_comm_overlap", *FLAG)
    if cp > 1:
        job.choose(OPTION + "cp_comm_type", "p2p", "all_gather", "a2a")
    layers = pp + job.pick(0, 1)
    if pp > 1:
        if (
            job.choose("strategy.pipeline_schedule", "gpipe", "1f1b", "interleaved")
            == "interleaved"
        ):
            job["strategy.virtual_stages"] = 2
            layers += pp
        elif layers > pp:
            job.maybe("strategy.stage_layers", [1] * (pp - 1) + [2])
    job["model"] = tiny(job.pick("llama", "gpt2", "mixtral"), num_hidden_layers=layers)
    if job["model"]["model_type"] == "mixtral" and tp * cp > 1:
        job["strategy.ep"] = 2
        job.choose(OPTION + "moe_token_dispatcher_type", "alltoall", "allgather")
        job.maybe("workload.routing_imbalance", 1.5)
    generates = ("generate",) if pp * cp == 1 else ()
    draw_language_workload(job, modes=("train",) * 4 + ("eval", *generates))


def architecture(job, model_type):
    draw_cluster(job)
    draw_strategy(job, any_strategy(job))
    job["model"] = tiny(model_type)
    if model_type == "vit":
        draw_pass(job)
        draw_training(job)
        job.maybe("workload.input_shape", [3, 224, 224])
    elif model_type in ("bert", "roberta"):
        draw_language_workload(job, modes=("train", "train", "eval"))
        job.choose("workload.head", "masked_lm", "classification", "question_answering")
    else:
        draw_language_workload(job)
        if model_type == "t5":
            job["workload.target_len"] = 32
        elif job["workload.mode"] != "generate":
            job.maybe("workload.head", None, "classification")


def layer_graph(job):
    draw_cluster(job)
    draw_strategy(job, any_strategy(job))
    if (
        job.choose("model", "mnist", RESIDUAL_NETWORK, VOLUME_NETWORK, TOKEN_NETWORK)
        is TOKEN_NETWORK
    ):
        job.choose("workload.seq_len", None, 256)
    draw_pass(job)
    if job.choose("workload.mode", "train", "train", "train", "eval") == "train":
        draw_training(job)


def short_of_gpu_memory(job):
    """Leaves PyTorch 120 to 800 MiB, so that jobs fit, retry or fail in any phase."""
    data_parallel(job, any_strategy(job))
    job["cluster.machine"] = "dgx-h100"
    job["workload.micro_batch"] = job.pick(8, 16)
    job["allocator"] = {
        "per_process_memory_fraction": job.pick(0.0015, 0.002, 0.003, 0.004, 0.006, 0.01),
        "garbage_collection_threshold": job.pick(0, 0, 0.6),
        "expandable_segments": job.one_in(4),
    }


def near_the_gpu_limit(job):
    """Varying lengths leave cached blocks behind, which a limit near the peak makes PyTorch flush."""
    job |= {"model": tiny("llama"), "cluster.machine": "dgx-h100", "cluster.world_size": 4}
    draw_strategy(job, any_strategy(job))
    job["workload.seq_len"] = {"min": 256, "max": 512, "seed": job.pick(1, 2, 3)}
    job |= {"workload.micro_batch": 16, "workload.steps": 4}
    job.choose("allocator.per_process_memory_fraction", 0.009, 0.01, 0.011, 0.012)
    job.choose("allocator.garbage_collection_threshold", None, None, 0.6)


def large_state(job):
    """Weights outweigh activations, so that the job fails in loading, the update or saving."""
    job |= {"cluster.machine": "dgx-1", "cluster.world_size": 4, "workload.seq_len": 128}
    job["model"] = {"base": "llama-2-70b", "num_hidden_layers": job.pick(1, 1, 4)}
    draw_strategy(job, job.pick("single", "fsdp1", "fsdp2", "zero1", "zero2", "zero3"))
    job["workload.save"] = {"to_cpu": False, "optimizer": True}
    job.choose("workload.precision", "bf16", "bf16-mixed")


def mismatched(job):
    """One framework's settings under another, which refuses them or warns of them."""
    if job.one_in(3):
        model_parallel(job)
    else:
        data_parallel(job, job.pick("ddp", "fsdp1", "fsdp2", "zero2", "zero3", "megatron"))
    job.choose("strategy.framework", "ddp", "fsdp1", "fsdp2", "deepspeed", "deepspeed", "megatron")
    job.maybe("strategy.zero_stage", 0, 1, 2)
    job.maybe("strategy.no_sync", *FLAG)


def short_of_host_memory(job):
    data_parallel(job, job.pick("fsdp1", "fsdp2", "zero2", "zero3", "zero3"))
    job.choose("cluster.host_memory", "100 MiB", "1 GiB", "32 GiB")
    job["cluster.nvme"] |= {"capacity": "10 MiB"}


def short_of_disk(job):
    job["model"] = job.pick("gpt2", "gemma-2-2b")
    job["cluster.machine"] = "dgx-a100"
    job["cluster.nvme"] = {"read": "6 GB/s", "write": "3 GB/s", "capacity": "10 MiB"}
    job["strategy.framework"], job["strategy.zero_stage"] = "deepspeed", 3
    job["strategy.offload.optimizer"] = "nvme"
    job.choose("strategy.offload.params", "cpu", "nvme")


def full_size(job):
    """Real widths on real GPUs, where verdicts and buckets of the default sizes matter."""
    draw_cluster(job)
    job.choose("cluster.machine", "dgx-1", "aws-g5", "aws-p4d", "gcp-g2")
    draw_strategy(job, any_strategy(job))
    base = job.pick("llama-2-70b", "llama-3-8b", "mixtral-8x7b", "qwen2.5-72b", "gemma-2-9b")
    job["model"] = {"base": base, "num_hidden_layers": 3}
    draw_language_workload(job)
    job["workload.micro_batch"] = job.pick(1, 4)
    job.choose("workload.seq_len", 1024, 4096)


def imported(job, draw):
    job |= {"model": tiny("llama"), "cluster.machine": job.pick("dgx-a100", "dgx-1")}
    draw(job)


# For each family: how many scenarios it has, the function that draws one, and its arguments.
FAMILIES = {
    **{name: (10, data_parallel, name) for name in ("single", "ddp", "zero0", "megatron")},
    **{name: (20, data_parallel, name) for name in ("fsdp1", "fsdp2", "zero1", "zero2")},
    "zero3": (30, data_parallel, "zero3"),
    "layout": (48, model_parallel),
    **{name: (2, architecture, name) for name in CONFIGS},
    "graph": (16, layer_graph),
    "gpu-limit": (20, short_of_gpu_memory),
    "near-limit": (12, near_the_gpu_limit),
    "large-state": (14, large_state),
    "mismatch": (40, mismatched),
    "host-limit": (12, short_of_host_memory),
    "disk-limit": (3, short_of_disk),
    "full-size": (20, full_size),
    "accelerate": (16, imported, draw_accelerate),
    "deepspeed-file": (16, imported, draw_deepspeed_file),
    "launch": (30, imported, draw_launch),
    "lightning": (8, imported, draw_lightning),
}


def scenarios():
    """Every scenario, by name."""
    drawn = {}
    for family, (count, draw, *arguments) in FAMILIES.items():
        for number in range(count):
            name = f"{family}-{number}"
            drawn[name] = Draw(name)
            draw(drawn[name], *arguments)
    return drawn
