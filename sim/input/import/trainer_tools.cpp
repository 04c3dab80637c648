// LLaMA-Factory 0.9, hparams/ and model/adapter.py; ms-swift 4.6, trainers/arguments.py and
// config/; axolotl 0.21, utils/schemas/ and `resolve_dtype`.
#include "sim/input/import/trainer_tools.hpp"

#include <algorithm>
#include <array>

#include "sim/scenario/keys.hpp"

namespace shardsim::input {

Tool tool_of(const Launch& launch, const Value& arguments) {
  const auto has = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::any_of(names, [&](std::string_view name) { return arguments.find(name); });
  };
  const std::string script = launch.script.as_text();
  if (launch.launcher == Launcher::llamafactory || has({"finetuning_type"}))
    return Tool::llamafactory;
  if (launch.launcher == Launcher::swift || script.starts_with("swift.cli.") ||
      script.find("swift/cli/") != std::string::npos ||
      has({"train_type", "tuner_type", "sft_type"}))
    return Tool::swift;
  if (launch.launcher == Launcher::axolotl || script.starts_with("axolotl.") || has({"adapter"}) ||
      (has({"base_model"}) && has({"sequence_len"})))
    return Tool::axolotl;
  return Tool::trl;
}

Where default_of(Tool tool, const Value& arguments) {
  constexpr std::array names{"TRL", "LLaMA-Factory", "ms-swift", "axolotl"};
  return default_of(names[static_cast<std::size_t>(tool)], arguments);
}

void assume_tool_defaults(Tool tool, const Value& given, ForeignKeys& arguments,
                          Translation& into) {
  const Where fallback = default_of(tool, given);
  switch (tool) {
    case Tool::trl:
      break;
    case Tool::llamafactory:
      into.assume(keys::seq_len, "2048", fallback);
      if (!arguments.flag("disable_gradient_checkpointing", false))
        into.assume(keys::checkpointing, "full", fallback);
      break;
    case Tool::swift:
      if (arguments.flag("gradient_checkpointing", true))
        into.assume(keys::checkpointing, "full", fallback);
      into.assume(keys::micro_batch, "1", fallback);
      // It accumulates ceil(16 / micro-batch / ranks) times.
      if (!given.find("gradient_accumulation_steps")) {
        into.state(keys::micro_batch, Value::integer(1, fallback));
        into.train_batch = Value::integer(16, fallback);
      }
      break;
    case Tool::axolotl:
      into.assume(keys::micro_batch, "1", fallback);
      into.assume(keys::seq_len, "512", fallback);
      break;
  }
}

bool loads_half(Tool tool, const Translation& into) {
  // LLaMA-Factory casts what it trains to fp32.
  if (tool == Tool::llamafactory) return !into.word(keys::lora_rank).empty();
  return tool != Tool::trl;
}

Value swift_configuration(const Value& name) {
  constexpr auto names = std::to_array<std::string_view>(
      {"zero0", "zero1", "zero2", "zero3", "zero2_offload", "zero3_offload"});
  const auto* found =
      std::ranges::find_if(names, [&](std::string_view known) { return says(name, known); });
  if (found == names.end()) return {};
  const Where& place = name.where();
  const Value automatic = Value::text("auto", place), yes = Value::boolean(true, place);
  const int stage = (*found)[4] - '0';
  Value zero = Value::map({}, place)
                   .with("stage", Value::integer(stage, place))
                   .with("overlap_comm", Value::boolean(false, place))
                   .with("reduce_bucket_size", stage == 3 ? automatic : Value::real(2e8, place));
  if (stage == 3) {
    zero = zero.with("stage3_prefetch_bucket_size", automatic)
               .with("stage3_param_persistence_threshold", automatic)
               .with("stage3_gather_16bit_weights_on_model_save", yes);
  } else {
    zero = zero.with("allgather_bucket_size", Value::real(2e8, place));
  }
  if (found->ends_with("_offload")) {
    const Value pinned =
        Value::map({{"device", Value::text("cpu", place)}, {"pin_memory", yes}}, place);
    zero = zero.with("offload_optimizer", pinned);
    if (stage == 3) zero = zero.with("offload_param", pinned);
  }
  return Value::map({{"zero_optimization", zero}}, place)
      .with("bf16.enabled", automatic)
      .with("fp16.enabled", automatic);
}

}  // namespace shardsim::input
