// What fine-tuning tools add to Trainer's arguments: adapters, and DeepSpeed-Chat's flags.
#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// LoRA as TRL, LLaMA-Factory, ms-swift and axolotl switch it on.
void import_lora(bool rank_implies_lora, ForeignKeys& arguments, Translation& into);

/// The configuration that DeepSpeed-Chat builds from `--zero_stage`, `--offload` and `--dtype`.
/// Null without a stage.
Value chat_configuration(ForeignKeys& arguments, const Value& cause);

}  // namespace shardsim::importers
