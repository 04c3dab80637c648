"""Profiler traces: `compare`, and `calibrate --profile`."""

from __future__ import annotations

import gzip
import json
import resource

import pytest

GEMM, NCCL = "nvjet_tst_256x128", "ncclDevKernel_AllReduce"
KINDS = {
    "matmul": "matmul",
    "attention": "attention",
    "communication": "nccl",
    "copy": "memcpy",
    "other": "other",
}


def span(category, name, start, duration, **args):
    return {
        "ph": "X",
        "cat": category,
        "name": name,
        "pid": 0,
        "tid": 1,
        "ts": start,
        "dur": duration,
        "args": args,
    }


def trace(rank=0, gemm_us=2000, nccl_us=3000, steps=4):
    """The host takes 1 ms a step and runs ahead of the GPU, which takes 10."""
    shapes = {
        "Input Dims": [[8192], [8192, 4096], [4096, 8192]],
        "Input type": ["c10::BFloat16"] * 3,
    }
    bucket = {"Input Dims": [[2**27]], "Input type": ["c10::BFloat16"]}
    events = [span("kernel", GEMM, -50, 40, correlation=-1)]  # Launched before the trace began.
    for step in range(steps):
        host, gpu = 1000 * step, 10_000 * step + 100
        events += [
            span("user_annotation", f"ProfilerStep#{step}", host, 990),
            span("gpu_user_annotation", f"ProfilerStep#{step}", gpu, 9000),
            span("cpu_op", "aten::addmm", host + 5, 20, **shapes),
            span("user_annotation", "nccl:all_reduce", host + 305, 20, **bucket),
        ]
        work = [
            ("kernel", GEMM, 0, gemm_us),
            ("kernel", "pytorch_flash::flash_fwd_kernel", 4000, 500),
            ("kernel", "triton_poi_fused__scaled_mm__flash_attn_0", 5000, 300),
            ("kernel", NCCL, 4000, nccl_us),
            ("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 9000, 70),
        ]
        for i, (category, name, start, duration) in enumerate(work):
            events.append(
                span("cuda_runtime", "launch", host + 100 * i + 10, 5, correlation=10 * step + i)
            )
            events.append(span(category, name, gpu + start, duration, correlation=10 * step + i))
    return {"distributedInfo": {"rank": rank, "world_size": 2}, "traceEvents": events[::-1]}


def save(shardsim, name, document):
    text = json.dumps(document).encode()
    (shardsim.folder / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    return name


@pytest.mark.parametrize("name", ["t.json", "t.json.gz"])
def test_a_step_is_the_period_of_the_gpu(shardsim, name):
    assert shardsim.json("compare", save(shardsim, name, trace()))["measured"] == pytest.approx(
        {"step_time_s": 0.01, "matmul_s": 0.002, "attention_s": 0.0005, "communication_s": 0.003,
         "copy_s": 70e-6, "other_s": 0.0003, "kernels": 4, "busy_s": 0.00507}
    )  # fmt: skip


def test_the_simulation_stands_beside_the_ranks_mean(shardsim):
    files = [
        save(shardsim, f"{rank}.json", trace(rank, nccl_us=1000 + 2000 * rank)) for rank in (0, 1)
    ]
    job = save(
        shardsim, "job.json", {"model": "gpt2", "cluster": {"machine": "dgx-a100", "world_size": 2}}
    )
    found, run = shardsim.json("compare", *files, job), shardsim.json("run", job)
    assert found["measured"]["communication_s"] == pytest.approx(0.002)
    simulated = found["simulated"]
    assert simulated["step_time_s"] == pytest.approx(run["step_time_s"])
    kernels = simulated["matmul_s"] + simulated["attention_s"] + simulated["other_s"]
    assert kernels == pytest.approx(run["time_split"]["compute_s"], rel=0.05)
    assert simulated["communication_s"] > 0
    assert "The largest gap is in" in shardsim("compare", *files, job).stdout
    assert (
        "is of 2 ranks"
        in shardsim("compare", files[0], "--model=gpt2", "--cluster=dgx-a100").stderr
    )


def test_a_large_trace_is_read_in_little_memory(shardsim):
    filler = json.dumps(span("python_function", "x" * 2000, 0, 1)) + ","
    head, tail = json.dumps(trace()).split('"traceEvents": [')
    with gzip.open(shardsim.folder / "t.gz", "wt", compresslevel=1) as file:
        file.write(head + '"traceEvents": [' + filler * 50_000 + tail)
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (64 * 2**20,) * 2)}
    assert shardsim.json("compare", "t.gz", **limit)["measured"]["kernels"] == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(trace())[:-40], "cut short"),
        ("model: gpt2", "not a profiler's"),
        ('{"traceEvents": [{"ph": "X", "ts": "a"}, 3, [], {}]}', "no GPU kernels"),
        ("[" * 100, "nested too deeply"),
    ],
    ids=["cut", "yaml", "empty", "deep"],
)
def test_what_is_no_trace_is_refused(shardsim, text, message):
    (shardsim.folder / "t.json").write_text(text)
    assert message in shardsim("compare", "t.json", status=2).stderr


def test_a_fitted_cluster_runs_a_traced_matmul_in_its_traced_time(shardsim):
    save(shardsim, "t.json", trace(gemm_us=3200))
    done = shardsim("calibrate", "--cluster=dgx-a100", "--profile", "t.json", "-o", "mine.yaml")
    assert "collectives are not fitted" in done.stderr
    model = {"input": {"shape": [4096]}, "layers": [{"type": "linear", "features": 8192}]}
    workload = {"mode": "eval", "precision": "bf16", "micro_batch": 8192}
    job = {
        "model": model,
        "cluster": {"machine": "mine.yaml", "world_size": 1},
        "workload": workload,
    }
    found = shardsim.json("compare", "t.json", save(shardsim, "job.json", job))
    assert found["simulated"]["matmul_s"] == pytest.approx(0.0032, rel=0.04)


def test_a_collective_is_fitted_to_the_rank_that_waited_least(shardsim):
    def constants(*times):
        files = [
            save(shardsim, f"{rank}.json", trace(rank, nccl_us=us)) for rank, us in enumerate(times)
        ]
        return shardsim.json(
            "calibrate", "--cluster=dgx-a100", "--profile", *files, "-o", "a.yaml"
        )["constants"]

    assert constants(2000, 5000) == constants(4000, 2000) != constants(4000, 4000)


def test_the_shared_traces_give_their_known_figures(shardsim, shared):
    for line in (shared / "profiles/facts.jsonl").read_text().splitlines():
        facts = json.loads(line)
        found = shardsim.json("compare", shared / "profiles" / facts["file"])["measured"]
        assert found["step_time_s"] == pytest.approx(facts["step_ms"] / 1e3, rel=0.001)
        assert found["kernels"] == facts["kernels"]
        # The figures count FBGEMM's lookups, and two hand-written Triton kernels, as matmuls.
        moved = facts["matmul_ms"] / 1e3 - found["matmul_s"]
        assert (
            abs(moved) <= (0.065 if "recsys" in facts["file"] else 0.03) * facts["matmul_ms"] / 1e3
        )
        found["matmul_s"] += moved
        found["other_s"] -= moved
        for ours, theirs in KINDS.items():
            assert found[f"{ours}_s"] == pytest.approx(
                facts[f"{theirs}_ms"] / 1e3, rel=0.01, abs=2e-6
            )


def test_fp32_convolutions_take_their_traced_time_on_a_gpu_without_tf32(shardsim):
    # 60 ms in the ResNet-50 trace of facebookresearch/HolisticTraceAnalysis.
    job = ["--model=resnet50", "--cluster=V100-SXM2-32GB", "--set=cluster.world_size=1"]
    job += ["--set=workload={micro_batch: 32, precision: fp32}"]
    found = shardsim.json("compare", save(shardsim, "t.json", trace()), *job)
    assert found["simulated"]["matmul_s"] == pytest.approx(0.060, rel=0.1)
