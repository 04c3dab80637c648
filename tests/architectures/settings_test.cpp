// Every step setting works on every architecture, and moves memory the way that it should.
#include <map>

#include "tests/architectures/runs.hpp"

namespace shardsim::test {
namespace {

/// The first reference model of each `model_type` whose heads two ranks can share.
std::map<std::string, Value> one_of_each(const std::string& file = "pytorch-extra.jsonl") {
  std::map<std::string, Value> models;
  for (const Value& reference : read_cases(file)) {
    const Value& model = reference.at("scenario").at("model");
    const Value* text = model.find("text_config");
    const Value* kv_heads = (text != nullptr ? *text : model).find("num_key_value_heads");
    if (kv_heads != nullptr && kv_heads->as_count(1, 64) == 3) continue;
    if (const Value* type = model.find("model_type")) models.emplace(type->as_text(), model);
  }
  REQUIRE(models.size() >= 25);
  return models;
}

Value job_with(const Value& model, const std::string& settings) {
  const bool images = model.find("image_size") != nullptr;
  Value scenario = job(model, images ? "{micro_batch: 16, precision: bf16}"
                                     : "{micro_batch: 2, seq_len: 1024, precision: bf16}");
  const Value changes = input::parse_yaml("{" + settings + "}");
  for (const auto& [key, value] : changes.entries())
    scenario = scenario.with(key.find('.') == std::string::npos ? "workload." + key : key, value);
  return scenario;
}

}  // namespace

TEST_CASE("every setting runs on every architecture") {
  const std::vector<std::string> settings{
      "precision: tf32",
      "precision: fp16",
      "precision: fp16-mixed",
      "precision: fp8-mixed",
      "attention: eager, precision: bf16-mixed",
      "attention: flash, checkpointing: selective",
      "attention: eager, checkpointing: selective",
      "checkpointing: {fraction: 0.5}",
      "kernels: fused, attention: eager",
      "kernels: fused, attention: flash",
      "kernels: compiled, checkpointing: full",
      "loss: fused",
      "loss: chunked",
      "loss: fused_linear",
      "optimizer: adafactor",
      "optimizer: paged-adamw-8bit",
      "lora: {rank: 8}, quantize: nf4",
      "lora: {rank: 8, targets: [k_proj, o_proj, up_proj, down_proj]}, quantize: int8",
      "head: classification",
      "mode: eval",
      "eval: {samples: 8, keep_logits: true}",
      "strategy.offload.activations: cpu"};
  const std::vector<std::string> of_tokens{
      "head: causal_lm",
      "head: masked_lm",
      "head: question_answering",
      "mode: generate, new_tokens: 4",
      "mode: generate, new_tokens: 4, attention: eager",
      "mode: generate, new_tokens: 4, attention: flash, kernels: fused",
      "seq_len: {min: 100, max: 900, seed: 1}, steps: 3"};
  for (const auto& [type, model] : one_of_each()) {
    for (const auto* list : {&settings, &of_tokens}) {
      if (type == "vit" && list == &of_tokens) continue;
      for (const std::string& setting : *list) {
        INFO(type << " with " << setting);
        analysis::Summary summary;
        CHECK_NOTHROW(summary = summary_of(job_with(model, setting)));
        CHECK(summary.flops_per_step > 0);
      }
    }
  }
}

TEST_CASE("the usual remedies save memory on every architecture") {
  for (const auto& [type, model] : one_of_each()) {
    INFO(type);
    const auto with = [&config = model](const std::string& settings) {
      return summary_of(job_with(config, settings));
    };
    const analysis::Summary plain = with("attention: eager");
    CHECK(with("attention: flash").activation_bytes < plain.activation_bytes);
    const analysis::Summary recomputed = with("attention: eager, checkpointing: full");
    CHECK(recomputed.activation_bytes < plain.activation_bytes);
    CHECK(recomputed.flops_per_step > plain.flops_per_step);
    // Backward does two matmuls for each of forward's.
    CHECK(static_cast<double>(plain.flops_per_step) ==
          Approx(3.0 * with("attention: eager, mode: eval").flops_per_step).epsilon(0.02));
    const analysis::Summary adapted = with("lora: {rank: 8}");
    CHECK(adapted.parameters - adapted.trainable_parameters == plain.parameters);
    CHECK(with("lora: {rank: 8}, quantize: nf4").phases[0]->allocated <
          adapted.phases[0]->allocated);
  }
}

TEST_CASE("every architecture splits over tensor and pipeline ranks") {
  for (const auto& [type, model] : one_of_each()) {
    INFO(type);
    const std::string megatron =
        "attention: flash, kernels: fused, grad_accum: 2, strategy.framework: megatron";
    const analysis::Summary whole = summary_of(job_with(model, megatron));
    std::vector<std::string> layouts{"strategy.tp: 2"};
    if (type != "t5") layouts.emplace_back("strategy.pp: 2");
    if (type != "vit")
      layouts.insert(layouts.end(),
                     {"strategy.tp: 2, strategy.sequence_parallel: true", "strategy.cp: 2"});
    for (const std::string& layout : layouts) {
      INFO(layout);
      analysis::Summary part;
      CHECK_NOTHROW(part = summary_of(job_with(
                        model, fmt::format("{}, {}, cluster.gpus_per_node: 2", megatron, layout))));
      CHECK(part.parameters == whole.parameters);
      CHECK(part.flops_per_step < whole.flops_per_step);
      CHECK(part.flops_per_step > whole.flops_per_step / 3);
    }
  }
}

TEST_CASE("the recent architectures run fused, and split over every axis") {
  for (const auto& [type, model] : one_of_each("pytorch-recent.jsonl")) {
    INFO(type);
    const std::string megatron =
        "attention: flash, kernels: fused, grad_accum: 2, strategy.framework: megatron";
    const analysis::Summary whole = summary_of(job_with(model, megatron));
    if (type != "deberta-v2")  // It has no fused attention.
      CHECK(whole.activation_bytes <
            summary_of(job_with(model, "attention: eager")).activation_bytes);
    for (const char* axis : {"tp", "pp", "cp"}) {
      INFO(axis);
      const analysis::Summary part = summary_of(job_with(
          model, fmt::format("{}, strategy.{}: 2, cluster.gpus_per_node: 2", megatron, axis)));
      CHECK(part.parameters == whole.parameters);
      CHECK(part.flops_per_step < whole.flops_per_step);
    }
  }
}

TEST_CASE("images must fit in the sequence, and a frozen tower saves memory") {
  const Value model = Value::text("Qwen/Qwen2-VL-2B");
  // Patches of 14 pixels, merged 2 x 2.
  const std::string images = "images: {per_sample: 2, height: 448, width: 448}, ";
  CHECK_THROWS_WITH(summary_of(job(model, "{" + images + "seq_len: 511}")), mentions("512 tokens"));
  const analysis::Summary frozen = summary_of(job(model, "{" + images + "seq_len: 512}")),
                          trained = summary_of(
                              job(model, "{" + images + "seq_len: 512, freeze_vision: false}"));
  CHECK(trained.trainable_parameters == trained.parameters);
  CHECK(frozen.trainable_parameters < frozen.parameters);
  CHECK(frozen.activation_bytes < trained.activation_bytes);
}

}  // namespace shardsim::test
