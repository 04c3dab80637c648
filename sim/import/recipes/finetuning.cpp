#include "sim/import/recipes/finetuning.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

constexpr std::string_view every_projection =
    "q_proj,k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj";

/// Whether a method such as `finetuning_type` trains adapters.
bool is_lora_method(const Value& method, Translation& into) {
  if (says_any(method, {"lora", "qlora"})) return true;
  if (is_off(method) || says(method, "full")) return false;
  const bool is_variant = lower_case(method.as_text()).find("lora") != std::string::npos;
  into.leave_out(method, fmt::format("{} is not modelled; {} stands in", excerpt(method.as_text()),
                                     is_variant ? "LoRA" : "training every weight"));
  return is_variant;
}

/// LLaMA-Factory's `finetuning_type: freeze`. A negative count stands for the first layers.
void import_frozen_layers(ForeignKeys& arguments, const Value& method, Translation& into) {
  const Value layers = arguments.take("freeze_trainable_layers"),
              extra = arguments.take("freeze_extra_modules");
  const Count count = layers.is_null() ? 2 : layers.as_count(-4096, 4096);
  std::string modules = is_off(extra) ? "" : joined_names(extra);
  for (Count i = 0; i < -count; ++i)
    modules += fmt::format("{}layers.{}", modules.empty() ? "" : ",", i);
  const Value& cause = layers.is_null() ? method : layers;
  into.state(keys::trainable_last_layers, Value::integer(std::max<Count>(count, 0), cause.where()));
  if (!modules.empty()) into.state(keys::trainable_modules, modules, cause);
  if (const Value part = arguments.take("freeze_trainable_modules");
      !is_off(part) && !says(part, "all"))
    into.leave_out(part, "is not modelled; the whole of those layers trains");
}

void state_targets(const Value& targets, Translation& into) {
  if (is_off(targets)) return;
  const std::string listed = joined_names(targets);
  const bool is_all = same_name(listed, "all") || same_name(listed, "all-linear");
  into.state(keys::lora_targets, is_all ? every_projection : listed, targets);
}

}  // namespace

void import_lora(bool rank_implies_lora, ForeignKeys& arguments, Translation& into) {
  const Value switched = arguments.take({"use_peft", "use_lora", "use_peft_lora", "lora_enable"});
  const Value method =
      arguments.take({"finetuning_type", "train_type", "tuner_type", "sft_type", "adapter"});
  const Value rank = arguments.take({"lora_r", "lora_rank"}),
              dropout = arguments.take("lora_dropout");
  const Value targets = arguments.take({"lora_target_modules", "lora_target", "target_modules"});
  const Value all_linear = arguments.take("lora_target_linear");
  const Value saved =
      arguments.take({"lora_modules_to_save", "modules_to_save", "additional_target"});
  if (says(method, "freeze")) return import_frozen_layers(arguments, method, into);
  if (!method.is_null()) {
    if (!is_lora_method(method, into)) return;
  } else if (!switched.is_null()) {
    if (!switched.as_bool()) return;
  } else {
    if (!rank_implies_lora || is_off(rank) || rank.where().is_default) return;
    into.warn(rank,
              "is taken to switch LoRA on, though TRL's scripts also need --use_peft; add that, or "
              "--use_peft false");
  }
  into.state(keys::lora_rank, rank);
  into.state(keys::lora_dropout, dropout);
  state_targets(targets, into);
  if (!is_off(saved)) into.state(keys::lora_modules_to_save, joined_names(saved), saved);
  if (!is_off(all_linear)) into.state(keys::lora_targets, every_projection, all_linear);
}

// DeepSpeedExamples, dschat/utils/ds_utils.py, `get_train_ds_config`.
Value chat_configuration(ForeignKeys& arguments, const Value& cause) {
  const Value stage = arguments.take("zero_stage");
  if (stage.is_null()) return {};
  const Where fallback = default_of("DeepSpeed-Chat", cause);
  Value config = Value::map({}, cause.where()).with("zero_optimization.stage", stage);
  for (const auto& [name, size] : {std::pair{"param_persistence_threshold", 1e4},
                                   {"max_live_parameters", 3e7},
                                   {"prefetch_bucket_size", 3e7}}) {
    config =
        config.with(fmt::format("zero_optimization.stage3_{}", name), Value::real(size, fallback));
  }
  if (const Value offload = arguments.take("offload"); !is_off(offload)) {
    for (const char* what : {"optimizer", "param"}) {
      config = config.with(fmt::format("zero_optimization.offload_{}.device", what),
                           Value::text("cpu", offload.where()));
    }
  }
  const bool is_bf16 =
      says_any(arguments.take("dtype"), {"bf16", "bfloat16"}) || !is_off(arguments.take("bf16"));
  return config.with(is_bf16 ? "bf16.enabled" : "fp16.enabled", Value::boolean(true, fallback));
}

}  // namespace shardsim::importers
