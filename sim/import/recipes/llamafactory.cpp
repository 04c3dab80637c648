// LLaMA-Factory 0.9, hparams/ and model/adapter.py.
#include "sim/import/importer.hpp"
#include "sim/import/recipes/trainer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool is_llamafactory(const Launch& launch, const Value& arguments) {
  return launch.launcher == Launcher::llamafactory || arguments.find("finetuning_type");
}

void assume_llamafactory_defaults(const Value& /*given*/, ForeignKeys& arguments,
                                  const Where& fallback, Translation& into) {
  if (!arguments.flag("disable_gradient_checkpointing", false))
    into.assume(keys::checkpointing, "full", fallback);
}

void import_llamafactory(const Launch& launch, const Value& arguments, Translation& into) {
  import_trainer({.name = "LLaMA-Factory",
                  .trainer = "llamafactory",
                  .defaults = {{keys::seq_len, "2048"}},
                  .implied_lora = TrainerTool::ImpliedLora::always,
                  .lora_rank = "8",
                  .lora_dropout = "0",
                  // It casts what it trains to fp32.
                  .half_weights = TrainerTool::HalfWeights::under_lora,
                  .assume = assume_llamafactory_defaults},
                 launch, arguments, into);
}

}  // namespace

extern const Importer llamafactory_importer{"LLaMA-Factory", is_llamafactory, import_llamafactory};

}  // namespace shardsim::importers
