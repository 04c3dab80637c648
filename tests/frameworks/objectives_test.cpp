// Laws of the jobs with pairs, second models, generation and parts that train.
#include <numeric>

#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"

namespace shardsim::test {
namespace {

constexpr Count hidden = 2048, layer_count = 16, vocabulary = 128256, llama_1b = 1'235'814'400;

Value small_job() {
  return input::parse_yaml(
      "{model: llama-3.2-1b, cluster: {machine: dgx-h100, world_size: 1},"
      " workload: {precision: bf16, seq_len: 512, micro_batch: 2}}");
}

Bytes held_by(const analysis::Summary& job, Owner owner) { return job.owner_peaks[index(owner)]; }

}  // namespace

TEST_CASE("DPO is fine-tuning on twice the batch, and its reference one more forward") {
  const Value job = with(small_job(), {{"software.trainer", "trl"}});
  const analysis::Summary doubled = summary(job, {{"workload.micro_batch", "4"}});
  const Value dpo = with(job, {{"workload.objective", "dpo"}});
  const analysis::Summary precomputed = summary(dpo, {{"workload.reference", "none"}}),
                          copied = summary(dpo);
  CHECK(precomputed.peak_tensor_bytes == doubled.peak_tensor_bytes);
  CHECK(precomputed.tokens_per_step == doubled.tokens_per_step);
  CHECK(copied.peak_tensor_bytes - precomputed.peak_tensor_bytes ==
        Approx(2 * llama_1b).epsilon(0.001));
  const analysis::Summary forward =
      summary(job, {{"workload.micro_batch", "4"}, {"workload.mode", "eval"}});
  CHECK(copied.flops_per_step - precomputed.flops_per_step == forward.flops_per_step);
  CHECK(held_by(summary(dpo, {{"workload.lora", "true"}}), Owner::reference) == 0);
}

TEST_CASE("FSDP and ZeRO-3 shard a reference, and the others copy it") {
  const auto [strategy, parts] = GENERATE(table<std::string, int>({{"ddp", 1},
                                                                   {"deepspeed_stage_2", 1},
                                                                   {"deepspeed_stage_3", 8},
                                                                   {"fsdp1", 8},
                                                                   {"fsdp2", 8}}));
  INFO(strategy);
  const auto weights = [&own = strategy](const char* reference) {
    return summary(small_job(), {{"cluster.world_size", "8"},
                                 {"strategy", own},
                                 {"workload.objective", "dpo"},
                                 {"workload.reference", reference}})
        .memory.tensors[index(Category::parameters)];
  };
  CHECK(weights("copy") - weights("none") == Approx(2.0 * llama_1b / parts).epsilon(0.03));
}

TEST_CASE("the plain divergence holds 17 times the logits") {
  const auto peak = [](const char* samples) {
    return summary(small_job(), {{"workload.objective", "distill"},
                                 {"workload.teacher", "llama-3.2-3b"},
                                 {"workload.checkpointing", "full"},
                                 {"workload.micro_batch", samples}})
        .peak_tensor_bytes;
  };
  CHECK(ratio(peak("16") - peak("8"), vocabulary * 8 * 512 * 2) == Approx(17).margin(0.5));
}

TEST_CASE("vLLM takes its share unless it sleeps, and a server takes nothing") {
  const Value job =
      with(small_job(),
           {{"workload.objective", "grpo"},
            {"workload.rollout", "{prompt_len: 128, engine: vllm, gpu_memory_utilization: 0.55}"}});
  const analysis::Summary awake = summary(job),
                          asleep = summary(job, {{"workload.rollout.sleep", "true"}}),
                          served = summary(job, {{"workload.rollout.engine", "server"}});
  CHECK(ratio(awake.peak_tensor_bytes - served.peak_tensor_bytes, awake.capacity) ==
        Approx(0.55).epsilon(0.001));
  const auto in_backward = [](const analysis::Summary& one) {
    return one.phases[index(Phase::backward)]->allocated;
  };
  CHECK(in_backward(asleep) == Approx(in_backward(served)).epsilon(0.01));
  CHECK(served.time.phases[index(Phase::generate)] == 0);
  // Every token reads every weight.
  CHECK(awake.time.phases[index(Phase::generate)] > 384 * 2.0 * llama_1b / 3.35e12);

  const analysis::Summary starved =
      summary(job, {{"workload.rollout.gpu_memory_utilization", "0.02"}});
  REQUIRE(!starved.fits());
  CHECK(starved.oom->owner == Owner::inference_engine);
}

TEST_CASE("a rollout's few decode passes stand for a generation of every token") {
  const analysis::Summary sampled = summary(small_job(), {{"workload.objective", "grpo"},
                                                          {"workload.lora", "true"},
                                                          {"workload.micro_batch", "128"},
                                                          {"workload.checkpointing", "full"},
                                                          {"workload.loss", "fused_linear"},
                                                          {"workload.rollout.prompt_len", "16"},
                                                          {"workload.seq_len", "216"}});
  const analysis::Summary whole = summary(small_job(), {{"workload.mode", "generate"},
                                                        {"workload.lora", "true"},
                                                        {"workload.micro_batch", "128"},
                                                        {"workload.seq_len", "16"},
                                                        {"workload.new_tokens", "200"}});
  CHECK(sampled.time.phases[index(Phase::generate)] == Approx(whole.step_time_s).epsilon(0.005));
  CHECK(sampled.phases[index(Phase::generate)]->allocated ==
        Approx(whole.phases[index(Phase::generate)]->allocated).epsilon(0.03));
}

TEST_CASE("the phases' times add up to the step") {
  const analysis::Summary job = summary(small_job(), {{"cluster.world_size", "8"},
                                                      {"strategy", "fsdp2"},
                                                      {"workload.objective", "grpo"},
                                                      {"workload.reference", "copy"},
                                                      {"workload.grad_accum", "12"},
                                                      {"workload.rollout.prompt_len", "480"}});
  const auto& phases = job.time.phases;
  CHECK(std::accumulate(phases.begin(), phases.end(), job.time.waiting) == Approx(job.step_time_s));
  CHECK(phases[index(Phase::score)] > 0);
  CHECK(phases[index(Phase::backward)] > phases[index(Phase::forward)]);
}

TEST_CASE("a failure names the model") {
  const analysis::Summary job = summary(
      small_job(), {{"workload.objective", "distill"}, {"workload.teacher", "llama-3.1-70b"}});
  REQUIRE(job.oom);
  CHECK(job.oom->owner == Owner::teacher);
  CHECK_THAT(job.oom->cause, mentions("The teacher holds"));
}

TEST_CASE("only the part that trains has gradients and state") {
  constexpr Count embedding = hidden * vocabulary,
                  block = (llama_1b - embedding - hidden) / layer_count;
  const auto trained = [](const char* key, const char* value) {
    const analysis::Summary job =
        summary(small_job(), {{key, value}, {"workload.optimizer_impl", "fused"}});
    CHECK(job.memory.tensors[index(Category::optimizer)] >= 4 * job.trainable_parameters);
    CHECK(job.memory.tensors[index(Category::optimizer)] < 5 * job.trainable_parameters);
    return job.trainable_parameters;
  };
  CHECK(trained("workload.trainable", "{last_layers: 3}") == 3 * block);
  CHECK(trained("workload.trainable", "{modules: [layers.1, lm_head]}") == block + embedding);
  // peft's copies of the tied embedding and head are two.
  CHECK(trained("workload.lora", "{modules_to_save: [embed_tokens, lm_head]}") ==
        summary(small_job(), {{"workload.lora", "true"}}).trainable_parameters + 2 * embedding);
  CHECK_THROWS_WITH(trained("workload.trainable", "{modules: [absent]}"),
                    mentions("no module is named 'absent'"));
}

TEST_CASE("Muon keeps one momentum for each matrix in the layers") {
  const auto at_rest = [](const char* optimizer) {
    return summary(small_job(), {{"workload.optimizer", optimizer}})
        .phases[index(Phase::forward)]
        ->allocated;
  };
  CHECK(at_rest("adamw") - at_rest("muon") ==
        Approx(2 * (llama_1b - hidden * vocabulary)).epsilon(0.02));
}

TEST_CASE("a device map holds one copy, and its GPUs take turns") {
  const Value job =
      with(small_job(),
           {{"model", "llama-2-7b"}, {"workload.lora", "true"}, {"workload.seq_len", "2048"}});
  const analysis::Summary alone = summary(job), spread = summary(job, {{"cluster.world_size", "4"},
                                                                       {"strategy", "device_map"}});
  CHECK(spread.tokens_per_step == alone.tokens_per_step);
  // Only the copies between GPUs, those of the logits above all, come on top.
  CHECK(spread.step_time_s > alone.step_time_s);
  CHECK(spread.step_time_s < 1.1 * alone.step_time_s);
  CHECK(ratio(spread.peak_tensor_bytes, alone.peak_tensor_bytes) == Approx(0.28).margin(0.04));
  CHECK(spread.memory.communicators == 0);
  CHECK(spread.host.peak == alone.host.peak);
}

TEST_CASE("a device map uploads the host's layers for every token") {
  const analysis::Run job = run(input::parse_yaml(
      "{model: llama-2-13b, cluster: {gpu: T4-16GB, gpus_per_node: 1}, strategy: device_map,"
      " workload: {mode: generate, precision: fp16, seq_len: 16, new_tokens: 3}}"));
  const analysis::Summary found = analysis::summarize(job);
  REQUIRE(found.placement.size() == 2);
  CHECK(found.fits());
  CHECK(moved(job, TransferKind::upload_pageable) ==
        Approx(3 * found.placement.back().bytes).epsilon(1e-6));
}

}  // namespace shardsim::test
