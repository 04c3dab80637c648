// LLaMA-Factory 0.9, hparams/, model/adapter.py and model/model_utils/liger_kernel.py.
#include "sim/import/recipes/trainer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool starts_llamafactory_v1(const Launch& launch) {
  return launch.launcher == Launcher::llamafactory &&
         (!is_off(launch.variables.get("use_v1")) || !launch.runs("train"));
}

bool starts_llamafactory(const Launch& launch) {
  return launch.launcher == Launcher::llamafactory || launch.runs("*llamafactory/launcher.py");
}

void import_llamafactory_v1(const Tool& /*tool*/, const Launch& launch, ForeignKeys& /*options*/,
                            Translation& into) {
  if (launch.runs("dpo")) into.state(keys::objective, "dpo", launch.script);
  if (!launch.runs("rm")) return;
  into.state(keys::objective, "pairwise", launch.script);
  into.state(keys::head, "classification", launch.script);
}

void import_llamafactory(const Tool& tool, const Launch& launch, ForeignKeys& arguments,
                         Translation& into) {
  const Where fallback = default_of(tool.name(), launch.arguments);
  if (!arguments.flag("disable_gradient_checkpointing", false))
    into.assume(keys::checkpointing, "full", fallback);
  // It loads the weights in 16 bits, and casts what it trains to fp32.
  import_trainer({.half_weights = TrainerTool::HalfWeights::under_lora}, launch, arguments, into);
  if (const std::string precision = into.word(keys::precision);
      precision.ends_with("16-mixed") && into.word(keys::load_dtype).empty())
    into.assume(keys::load_dtype, precision.substr(0, 4), fallback);
  // The stages that need the logits go without Liger's loss.
  if (!into.word(keys::objective).empty()) into.forget(keys::loss);
}

}  // namespace

extern const Importer llamafactory_v1_importer{"llamafactory-v1", starts_llamafactory_v1,
                                               import_llamafactory_v1};
extern const Importer llamafactory_importer{"llamafactory", starts_llamafactory,
                                            import_llamafactory};

}  // namespace shardsim::importers
