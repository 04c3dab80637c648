// What fine-tuning tools add to Trainer's arguments: adapters and objectives.
#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// LoRA as TRL, LLaMA-Factory, ms-swift and axolotl switch it on. `given` is what `arguments`
/// holds.
void import_lora(bool rank_implies_lora, ForeignKeys& arguments, Translation& into);

/// The configuration that DeepSpeed-Chat builds from `--zero_stage`, `--offload` and `--dtype`.
/// Null without a stage.
Value chat_configuration(ForeignKeys& arguments, const Value& cause);

}  // namespace shardsim::importers
