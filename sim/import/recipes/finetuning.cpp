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
  into.warn(method, fmt::format("{} is not modelled; {} stands in", excerpt(method.as_text()),
                                is_variant ? "LoRA" : "training every weight"));
  return is_variant;
}

void state_targets(const Value& targets, Translation& into) {
  if (is_off(targets)) return;
  const std::vector<std::string> names = names_in(targets);
  const std::string listed = joined({names.begin(), names.end()}, ",");
  const bool is_all = same_name(listed, "all") || same_name(listed, "all-linear");
  into.state(keys::lora_targets, is_all ? every_projection : listed, targets);
}

/// "run" and "dpo" from scripts/run_dpo.py.
Value::List words_in_name(const Value& script) {
  std::string name = script.as_text();
  name.erase(0, name.rfind('/') + 1);
  std::ranges::replace_if(name, [](char c) { return c == '.' || c == '-'; }, '_');
  Value::List words;
  for (const std::string_view word : split(name, '_'))
    words.push_back(Value::text(std::string(word), script.where()));
  return words;
}

}  // namespace

void import_lora(const TrainerTool& tool, const Value& given, ForeignKeys& arguments,
                 Translation& into) {
  const Value switched = arguments.take({"use_peft", "use_lora", "use_peft_lora", "lora_enable"});
  const Value method =
      arguments.take({"finetuning_type", "train_type", "tuner_type", "sft_type", "adapter"});
  const Value rank = arguments.take({"lora_r", "lora_rank"}),
              dropout = arguments.take("lora_dropout");
  const Value targets = arguments.take({"lora_target_modules", "lora_target", "target_modules"});
  const Value all_linear = arguments.take("lora_target_linear");
  // A tool that trains adapters unless told otherwise puts them on every projection.
  const bool is_usual = tool.implied_lora == TrainerTool::ImpliedLora::always;
  if (!method.is_null()) {
    if (!is_lora_method(method, into)) return;
  } else if (!switched.is_null()) {
    if (!switched.as_bool()) return;
  } else if (!is_usual) {
    if (tool.implied_lora == TrainerTool::ImpliedLora::never || is_off(rank)) return;
    into.warn(rank,
              "is taken to switch LoRA on, though TRL's scripts also need --use_peft; add that, or "
              "--use_peft false");
  }
  const Where fallback = default_of(tool.name, given);
  into.state_or(keys::lora_rank, rank, tool.lora_rank, fallback);
  into.state_or(keys::lora_dropout, dropout, tool.lora_dropout, fallback);
  if (is_usual) into.assume(keys::lora_targets, every_projection, fallback);
  state_targets(targets, into);
  if (!is_off(all_linear)) into.state(keys::lora_targets, every_projection, all_linear);
}

void check_objective(const Launch& launch, ForeignKeys& arguments, Translation& into) {
  Value::List signs = words_in_name(launch.script);
  for (const std::string_view name : {"stage", "rl", "rlhf_type", "task_name"})
    signs.push_back(arguments.take(name));
  // Other scripts mean ZeRO's by `--stage`.
  if (const Value stage = arguments.take("stage"); says_any(stage, {"1", "2", "3"}))
    into.warn(stage, "is not read; set strategy.zero_stage if it is ZeRO's");
  const auto first = [&signs](std::initializer_list<std::string_view> words) {
    const auto found =
        std::ranges::find_if(signs, [&](const Value& sign) { return says_any(sign, words); });
    return found == signs.end() ? Value() : *found;
  };
  if (const Value sign = first(
          {"dpo", "grpo", "ppo", "kto", "orpo", "cpo", "ipo", "simpo", "rloo", "gkd", "rlhf"});
      !sign.is_null()) {
    into.warn(sign,
              fmt::format("suggests {}, whose further models, paired samples and generation are "
                          "not modelled; plain fine-tuning stands in, and needs less memory",
                          sign.as_text()));
  }
  for (const auto& [head, sign] :
       {std::pair{"classification",
                  first({"glue", "xnli", "classification", "reward", "rm", "cola", "mnli", "mrpc",
                         "qnli", "qqp", "rte", "sst2", "stsb", "wnli"})},
        {"question_answering", first({"qa", "squad"})}}) {
    if (!sign.is_null()) into.head = Value::text(head, sign.where());
  }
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
