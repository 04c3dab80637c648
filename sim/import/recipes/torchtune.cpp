// torchtune 0.6, recipes/ and modules/peft/.
#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/import/importer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

bool starts_torchtune(const Launch& launch) { return launch.launcher == Launcher::torchtune; }

/// "lora_llama3_1_8b" from torchtune.models.llama3_1.lora_llama3_1_8b.
std::string builder_of(const Value& component) {
  return component.is_null() ? "" : std::string(split(component.as_text(), '.').back());
}

void import_adapters(const Value& component, ForeignKeys& options, Translation& into) {
  const Value rank = options.take("model_lora_rank"),
              attention = options.take("model_lora_attn_modules");
  into.state_or(keys::lora_rank, rank, "8", component.where());
  // The adapters have the model's dtype.
  into.assume(keys::lora_dtype, into.word(keys::precision) == "fp32" ? "fp32" : "bf16",
              component.where());
  std::vector<std::string> targets =
      attention.is_null() ? std::vector<std::string>() : names_in(attention);
  std::ranges::replace(targets, std::string("output_proj"), std::string("o_proj"));
  if (options.flag("model_apply_lora_to_mlp", false))
    targets.insert(targets.end(), {"gate_proj", "up_proj", "down_proj"});
  if (options.flag("model_apply_lora_to_output", false)) targets.emplace_back("lm_head");
  if (!targets.empty())
    into.state(keys::lora_targets, joined({targets.begin(), targets.end()}, ","),
               attention.is_null() ? component : attention);
}

void import_torchtune(const Tool& tool, const Launch& launch, ForeignKeys& options,
                      Translation& into) {
  const Value component = options.take({"model__component_", "policy_model__component_"});
  const std::string builder = builder_of(component);
  const bool quantises = builder.starts_with("qlora_"),
             adapts = quantises || builder.starts_with("lora_");
  if (!tool.assume_model(builder.substr(adapts ? builder.find('_') + 1 : 0), component.where(),
                         into))
    assume_model_at(options.take("checkpointer_checkpoint_dir"), into);
  if (quantises) into.state(keys::quantize, "nf4", component);
  if (adapts) import_adapters(component, options, into);

  if (const Value teacher = options.take("teacher_model__component_"); !teacher.is_null()) {
    Translation own;
    if (tool.assume_model(builder_of(teacher), teacher.where(), own))
      into.state(keys::teacher, own.assumed.at("model"));
    into.state(keys::objective, "distill", teacher);
  }
  // The recipe's name says whether it shards; without a command, the config's does.
  if (launch.runs("*single_device*")) {
    into.state_world(Value::integer(1, launch.script.where()), {});
    into.state(keys::framework, "single", launch.script);
  } else {
    into.state(keys::framework, "fsdp2", launch.script);
  }
  if (into.origins.recipe.is_null())
    into.unset_keys.insert(into.unset_keys.end(), {keys::micro_batch, keys::checkpointing});
}

}  // namespace

extern const Importer torchtune_importer{"torchtune", starts_torchtune, import_torchtune};

}  // namespace shardsim::importers
