// ms-swift 4.6, trainers/arguments.py and config/.
#include <algorithm>
#include <array>

#include "sim/import/importer.hpp"
#include "sim/import/recipes/trainer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool is_swift(const Launch& launch, const Value& arguments) {
  const std::string script = launch.script.as_text();
  return launch.launcher == Launcher::swift || script.starts_with("swift.cli.") ||
         script.find("swift/cli/") != std::string::npos || arguments.find("train_type") ||
         arguments.find("tuner_type") || arguments.find("sft_type");
}

void assume_swift_defaults(const Value& given, ForeignKeys& arguments, const Where& fallback,
                           Translation& into) {
  if (arguments.flag("gradient_checkpointing", true))
    into.assume(keys::checkpointing, "full", fallback);
  // It accumulates ceil(16 / micro-batch / ranks) times.
  if (!given.find("gradient_accumulation_steps")) {
    into.state(keys::micro_batch, Value::integer(1, fallback));
    into.train_batch = Value::integer(16, fallback);
  }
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

void import_swift(const Launch& launch, const Value& arguments, Translation& into) {
  import_trainer({.name = "ms-swift",
                  .trainer = "swift",
                  .defaults = {{keys::micro_batch, "1"}},
                  .model_arguments = {"model", "model_id_or_path"},
                  .eval_batch = "1",
                  .implied_lora = TrainerTool::ImpliedLora::always,
                  .lora_rank = "8",
                  .completion_length = 512,
                  .vllm_share = "0.9",
                  .chooses_half = true,
                  .half_weights = TrainerTool::HalfWeights::always,
                  .assume = assume_swift_defaults,
                  .deepspeed_named = swift_configuration,
                  .rewrite_fsdp = rewrite_swift_fsdp},
                 launch, arguments, into);
}

}  // namespace

extern const Importer swift_importer{"ms-swift", is_swift, import_swift};

}  // namespace shardsim::importers
