// axolotl 0.21, utils/schemas/ and `resolve_dtype`.
#include "sim/import/importer.hpp"
#include "sim/import/recipes/trainer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool is_axolotl(const Launch& launch, const Value& arguments) {
  return launch.launcher == Launcher::axolotl || launch.script.as_text().starts_with("axolotl.") ||
         arguments.find("adapter") ||
         (arguments.find("base_model") && arguments.find("sequence_len"));
}

/// `fsdp_config` alone switches FSDP on.
void rewrite_axolotl_fsdp(Value& fsdp, Value& config) {
  if (is_off(fsdp) && !is_off(config)) fsdp = Value::boolean(true, config.where());
}

/// Recipes from before FSDP2 give a sharding strategy and no version.
bool predates_fsdp2(const Value& config) {
  return config.find("fsdp_sharding_strategy") != nullptr;
}

void import_axolotl(const Launch& launch, const Value& arguments, Translation& into) {
  import_trainer({.name = "axolotl",
                  .trainer = "axolotl",
                  .defaults = {{keys::micro_batch, "1"}, {keys::seq_len, "512"}},
                  .model_arguments = {"base_model"},
                  .optimizer_arguments = {"optimizer"},
                  .eval_batch = "1",
                  .implied_lora = TrainerTool::ImpliedLora::never,
                  .lora_rank = "8",
                  .lora_dropout = "0",
                  .chooses_half = true,
                  .half_weights = TrainerTool::HalfWeights::always,
                  .rewrite_fsdp = rewrite_axolotl_fsdp,
                  .means_fsdp1 = predates_fsdp2},
                 launch, arguments, into);
}

}  // namespace

extern const Importer axolotl_importer{"axolotl", is_axolotl, import_axolotl};

}  // namespace shardsim::importers
