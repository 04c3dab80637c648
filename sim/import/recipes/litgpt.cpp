// litgpt 0.5.13: pretrain.py, and finetune/full.py and lora.py.
#include "sim/base/text.hpp"
#include "sim/import/importer.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

/// Older releases have `litgpt finetune lora`.
std::string litgpt_command(const Launch& launch) {
  if (launch.launcher != Launcher::litgpt) return {};
  const bool has_method =
      !launch.operands.empty() &&
      says_any(launch.operands.front(), {"full", "lora", "adapter", "adapter_v2"});
  return launch.script.as_text() + (has_method ? '_' + launch.operands.front().as_text() : "");
}

bool starts_litgpt(const Launch& launch) { return launch.launcher == Launcher::litgpt; }
bool starts_litgpt_pretrain(const Launch& launch) { return litgpt_command(launch) == "pretrain"; }
bool starts_through_fabric(const Launch& /*launch*/) { return true; }

/// Whether several GPUs may take part.
bool import_devices(const Launch& launch, ForeignKeys& options, Translation& into) {
  for (const Value& operand : launch.operands) {
    if (!names_configuration(operand.as_text()) && !says_any(operand, {"full", "lora"}))
      assume_model_at(operand, into);
  }
  const Value devices = options.take("devices"), nodes = options.take("num_nodes");
  const bool takes_all = says(devices, "auto") || devices.as_text() == "-1";
  into.state_nodes(takes_all ? Value() : devices, nodes);
  return devices.as_text() != "1" || (!nodes.is_null() && nodes.as_text() != "1");
}

void import_litgpt_lora(ForeignKeys& options, Translation& into) {
  const Value rank = options.take("lora_r");
  into.state(keys::lora_rank, rank);
  into.state(keys::lora_dropout, options.take("lora_dropout"));
  if (const std::string precision = into.word(keys::precision); precision.ends_with("16-true"))
    into.assume(keys::lora_dtype, precision.starts_with("bf") ? "bf16" : "fp16", rank.where());
  std::vector<std::string_view> targets;
  for (const auto& [option, modules] : {std::pair{"lora_query", "q_proj"},
                                        {"lora_key", "k_proj"},
                                        {"lora_value", "v_proj"},
                                        {"lora_projection", "o_proj"},
                                        {"lora_mlp", "gate_proj,up_proj,down_proj"},
                                        {"lora_head", "lm_head"}}) {
    if (options.flag(option, false)) targets.emplace_back(modules);
  }
  into.state(keys::lora_targets, joined(targets, ","), rank);
}

void import_litgpt(const Tool& /*tool*/, const Launch& launch, ForeignKeys& options,
                   Translation& into) {
  const std::string command = litgpt_command(launch);
  const bool adapts =
      command.empty() ? !options.peek("lora_r").where().is_default : command != "finetune_full";
  if (command.starts_with("finetune_adapter"))
    into.leave_out(launch.script, "is not modelled; LoRA stands in");
  if (adapts) import_litgpt_lora(options, into);
  if (!import_devices(launch, options, into)) return;
  const Value cause = options.peek("devices");
  into.state(keys::framework, adapts ? "fsdp2" : "fsdp1", cause);
  into.state(keys::checkpointing, "full", cause);
}

void import_litgpt_pretrain(const Tool& /*tool*/, const Launch& launch, ForeignKeys& options,
                            Translation& into) {
  if (!import_devices(launch, options, into)) return;
  into.state(keys::framework, "fsdp1", options.peek("devices"));
  into.state(keys::sharding, "hybrid", options.peek("devices"));
}

}  // namespace

extern const Importer litgpt_importer{"litgpt", starts_litgpt, import_litgpt,
                                      starts_through_fabric};
extern const Importer litgpt_pretrain_importer{"litgpt-pretrain", starts_litgpt_pretrain,
                                               import_litgpt_pretrain, starts_through_fabric};

}  // namespace shardsim::importers
