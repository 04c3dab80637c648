// Tracing one layer for many changes no event, and every tape keeps the promises of tape.hpp.
#include <random>

#include "tests/model/traced.hpp"

namespace shardsim::test {
namespace {

Job random_job(int seed) {
  std::mt19937 random(seed);
  const auto pick = [&](std::initializer_list<const char*> options) {
    return std::string(options.begin()[random() % options.size()]);
  };
  const std::vector<std::string> types{
      "bert",       "bloom",      "deepseek_v2", "deepseek_v3", "falcon",     "gemma",
      "gemma2",     "gemma3",     "gpt2",        "gpt_bigcode", "gpt_neox",   "gptj",
      "llama",      "mistral",    "mixtral",     "mpt",         "opt",        "phi",
      "phi3",       "qwen2",      "qwen3",       "qwen3_moe",   "roberta",    "t5",
      "deberta-v2", "gemma4",     "glm4",        "glm4_moe",    "gpt_oss",    "granite",
      "llama4",     "modernbert", "olmo3",       "qwen2_moe",   "qwen3_next", "smollm3"};
  Job job{types[seed % types.size()], "", 13 + static_cast<int>(random() % 30)};
  job = job.with("precision: " + pick({"fp32", "bf16", "bf16-mixed", "fp16-mixed", "fp8-mixed"}));
  job = job.with("attention: " + pick({"eager", "sdpa", "flash"}));
  job = job.with("kernels: " + pick({"eager", "fused", "compiled"}));
  job = job.with(
      pick({"", "", "lora: {rank: 4}", "lora: {rank: 4, targets: [all-linear]}, quantize: nf4",
            "trainable: {last_layers: 11}"}));
  const std::string framework = pick({"fsdp1", "fsdp2", "deepspeed", "megatron"});
  job = job.with("strategy.framework: " + framework);
  if (framework != "fsdp1") {
    job =
        job.with(pick({"", "strategy.tp: 2", "strategy.tp: 4, strategy.sequence_parallel: true"}));
    if (job.type == "mixtral" || job.type.starts_with("deepseek"))
      job = job.with(pick({"", "strategy.ep: 2"}));
  }
  if (random() % 8 == 0) return job.with("mode: generate, new_tokens: 3");
  if (framework != "fsdp1") {
    job = job.with(pick({"", "", "strategy.cp: 2"}));
    if (job.type != "t5") job = job.with(pick({"", "strategy.pp: 2"}));
  }
  job = job.with(pick({"", "", "", "head: classification", "head: question_answering"}));
  job = job.with("loss: " + pick({"standard", "fused", "chunked", "fused_linear"}));
  if (random() % 8 == 0) return job.with("mode: eval");
  job = job.with(pick({"", "", "strategy.offload.activations: cpu"}));
  return job.with("checkpointing: " + pick({"none", "full", "selective", "{every: 2}"}));
}

}  // namespace

TEST_CASE("repeated layers give the tape that tracing each of them gives") {
  const Job job = random_job(GENERATE(range(0, 216)));
  INFO(job.type << " with " << job.layers << " layers and " << job.settings);
  const Scenario scenario = job.scenario();
  const model::Model built(scenario);
  model::TraceSettings settings = plain_settings(scenario);
  for (settings.stage = 0; settings.stage < scenario.strategy.pp; ++settings.stage) {
    const auto events = [&](bool every_layer) {
      settings.every_layer = every_layer;
      return read_tape(built.trace(settings), built.weights(settings.stage), {.with_lines = true})
          .lines;
    };
    const std::vector<std::string> fast = events(false), plain = events(true);
    const auto [mine, theirs] = std::ranges::mismatch(fast, plain);
    if (mine != fast.end() && theirs != plain.end())
      FAIL("event " << mine - fast.begin() << " is " << *mine << ", not " << *theirs);
    REQUIRE(fast.size() == plain.size());
  }
}

}  // namespace shardsim::test
