// What fine-tuning tools add to Trainer's arguments: adapters, objectives and their own defaults.
#pragma once

#include "sim/input/import/launch.hpp"

namespace shardsim::input {

/// Whether the arguments are LLaMA-Factory's, whose defaults are not Trainer's.
bool is_llamafactory(const Launch& launch, const Value& arguments);

/// LoRA as TRL, LLaMA-Factory, ms-swift and axolotl switch it on. `given` is what `arguments`
/// holds.
void import_lora(const Launch& launch, const Value& given, ForeignKeys& arguments,
                 Translation& into);

/// Warns where the script seems to train for something other than the model's usual loss.
void check_objective(const Launch& launch, ForeignKeys& arguments, Translation& into);

/// The configuration that DeepSpeed-Chat builds from `--zero_stage`, `--offload` and `--dtype`.
/// Null without a stage.
Value chat_configuration(ForeignKeys& arguments, const Value& cause);

}  // namespace shardsim::input
