// ms-swift 4.6, trainers/arguments.py and config/.
#include <algorithm>
#include <array>

#include "sim/import/launchers/processes.hpp"
#include "sim/import/recipes/trainer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool starts_swift(const Launch& launch) {
  return launch.launcher == Launcher::swift || launch.runs("*swift[/.]cli[/.]*");
}

/// The DeepSpeed configuration that a name such as `zero3_offload` stands for.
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

/// `--fsdp fsdp2` stands for its config/fsdp2.json.
void rewrite_swift_fsdp(Value& fsdp, Value& config) {
  if (!says(fsdp, "fsdp2")) return;
  fsdp = Value::boolean(true, fsdp.where());
  config = Value::map({{"cpu_ram_efficient_loading", fsdp},
                       {"activation_checkpointing", fsdp},
                       {"state_dict_type", Value::text("SHARDED_STATE_DICT", fsdp.where())}},
                      fsdp.where());
}

void import_swift(const Tool& tool, const Launch& launch, ForeignKeys& arguments,
                  Translation& into) {
  // A recipe may hold the variables that the launcher reads.
  if (const Value variables = arguments.take("env"); !variables.is_null()) {
    Launch own = launch;
    own.launcher = Launcher::swift;
    own.variables = variables;
    if (!into.stated.find("cluster")) import_launcher(own, false, into);
  }
  const bool accumulates = !arguments.peek("gradient_accumulation_steps").is_null();
  import_trainer({.half_weights = TrainerTool::HalfWeights::always,
                  .deepspeed_named = swift_configuration,
                  .rewrite_fsdp = rewrite_swift_fsdp},
                 launch, arguments, into);
  const Where fallback = default_of(tool.name(), launch.arguments);
  if (!into.word(keys::cp).empty()) into.assume(keys::cp_comm_type, "a2a", fallback);
  // Except under GRPO, it accumulates ceil(16 / micro-batch / ranks) times.
  if (!accumulates && into.word(keys::objective) != "grpo")
    into.train_batch = Value::integer(16, fallback);
}

}  // namespace

extern const Importer swift_importer{"swift", starts_swift, import_swift};

}  // namespace shardsim::importers
