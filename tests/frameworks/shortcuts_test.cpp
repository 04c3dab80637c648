// The engine's fast paths against their plain twins, on the programs that the frameworks write.
#include "sim/cost/bind.hpp"
#include "sim/engine/engine.hpp"
#include "tests/frameworks/jobs.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/random_scenario.hpp"

namespace shardsim::test {
namespace {

void require_plain_twin(const analysis::Run& fast) {
  const engine::Result plain =
      engine::run(fast.job.program, *cost::bind(fast.setup.cluster),
                  {.allocator = fast.setup.scenario.allocator, .shortcuts = false});
  REQUIRE(fast.result.class_of_rank == plain.class_of_rank);
  for (std::size_t number = 0; number < plain.classes.size(); ++number) {
    const engine::ClassResult &ranks = fast.result.classes[number], &twin = plain.classes[number];
    REQUIRE((ranks.sections == twin.sections));
    REQUIRE((ranks.phases == twin.phases));
    REQUIRE(ranks.peak_after_flush == twin.peak_after_flush);
  }
  CHECK((fast.result.nodes == plain.nodes));
  REQUIRE(fast.result.failure.has_value() == plain.failure.has_value());
  if (fast.result.failure && plain.failure) CHECK(fast.result.failure->time == plain.failure->time);
}

TEST_CASE("the engine's shortcuts change no figure of a framework's job") {
  const int seed = GENERATE(range(3000, 3140));
  RandomScenario random(seed, seed % 2 == 0);
  const std::string yaml = seed < 3080 ? random.yaml() : random.with_objective();
  INFO(yaml);
  require_plain_twin(run(input::parse_yaml(yaml, "random")));
}

TEST_CASE("a long pipeline is skipped through, to the same figures") {
  const Value job = input::parse_yaml(R"(
    model: {model_type: llama, hidden_size: 2048, intermediate_size: 5632, num_attention_heads: 16,
            num_hidden_layers: 8, vocab_size: 32000}
    cluster: {machine: dgx-a100, world_size: 16, gpu: {base: A100-SXM-80GB}}
    workload: {seq_len: 2048, micro_batch: 2, grad_accum: 96}
    strategy: {framework: megatron, tp: 2, pp: 4})");
  const analysis::Run roomy = run(job);
  require_plain_twin(roomy);
  const analysis::Run shorter = run(job, {{"workload.grad_accum", "24"}});
  CHECK(roomy.result.stats.events < 2 * shorter.result.stats.events);

  // Round the least memory in which it runs, the cache is flushed and then the job fails.
  const double share = GENERATE(0.7, 0.99, 1.0);
  const double needed = static_cast<double>(analysis::summarize(roomy).required);
  require_plain_twin(
      run(job, {{"cluster.gpu.memory", fmt::format("{:.0f} MiB", share * needed / MiB + 1)}}));
}

TEST_CASE("points that share their tapes and routes come to the same figures") {
  const int seed = GENERATE(range(3200, 3230));
  const std::string yaml = RandomScenario(seed, seed % 2 == 0).yaml();
  INFO(yaml);
  const Value job = input::parse_yaml(yaml, "random");
  analysis::SharedWork shared;
  for (const auto& change : Settings{{"cluster.host_memory", "1 TiB"},
                                     {"cluster.host_memory", "2 TiB"},
                                     {"cluster.machine", "dgx-h200"},
                                     {"workload.micro_batch", "4"},
                                     {"workload.micro_batch", "64"},
                                     {"software.torch", "1.12"},
                                     {"software.torch", "2.4"}}) {
    CAPTURE(change.first, change.second);
    CHECK(to_value(analysis::summarize(run(job, {change}, {.shared = &shared}))) ==
          to_value(summary(job, {change})));
  }
}

TEST_CASE("a generation that is sampled is within 0.5% of one that runs every token") {
  const char* model = GENERATE(
      "{model_type: llama, hidden_size: 1024, intermediate_size: 2816, num_attention_heads: 8",
      "{model_type: mistral, hidden_size: 1024, num_attention_heads: 8, sliding_window: 128",
      "{model_type: gpt2, hidden_size: 512, num_attention_heads: 8",
      "{model_type: qwen3_next, hidden_size: 512, num_experts: 4, num_experts_per_tok: 2");
  const char* strategy = GENERATE("{framework: replicas}", "{framework: fsdp1}",
                                  "{framework: fsdp2}", "{framework: deepspeed, zero_stage: 3}");
  const int batch = GENERATE(1, 96);
  const std::string yaml = fmt::format(
      "model: {}, num_hidden_layers: 8, vocab_size: 4099}}\ncluster: {{machine: dgx-a100, "
      "world_size: 2}}\n"
      "workload: {{mode: generate, seq_len: 64, new_tokens: 150, micro_batch: {}, precision: "
      "bf16}}\n"
      "strategy: {}",
      model, batch, strategy);
  INFO(yaml);
  const analysis::Run sampled = run(input::parse_yaml(yaml));
  const analysis::Setup& setup = sampled.setup;
  job::Script script = job::script_for(setup.scenario, setup.model);
  std::get<job::Generate>(script.step.each_micro_batch.front()).every_token = true;
  analysis::Run whole{setup, job::lower(script, setup.platform())};
  whole.result =
      engine::run(whole.job.program, *cost::bind(setup.cluster), {setup.scenario.allocator});

  CHECK(2 * sampled.job.program.buffers.size() < whole.job.program.buffers.size());
  const Value fast = to_value(analysis::summarize(sampled)),
              plain = to_value(analysis::summarize(whole));
  for (const char* key : {"step_time_s", "peak_allocated_bytes", "flops_per_step", "mfu",
                          "transfers.all_gather.bytes"}) {
    CAPTURE(key);
    const double expected = plain.get(key).as_real(0, 1e30);
    CHECK(std::abs(fast.get(key).as_real(0, 1e30) - expected) <= 0.005 * expected);
  }
}

TEST_CASE("too many ranks to simulate one by one are refused") {
  const Value job = input::parse_yaml("{model: mnist, cluster: {machine: dgx-a100, nodes: 1025}}");
  CHECK(run(job).result.class_of_rank.size() == 8200);
  CHECK_THROWS_WITH(run(job, {}, {.fold = false}), mentions("at most 8192 ranks"));
}

}  // namespace
}  // namespace shardsim::test
