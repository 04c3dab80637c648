// The arguments of the script that a launcher starts.
#pragma once

#include "sim/input/import/launch.hpp"

namespace shardsim::input {

/// Hugging Face Trainer's arguments, and those that transformers' examples and TRL add to them.
void import_trainer(const Launch& launch, Translation& into);

/// Whether the arguments are Megatron-LM's rather than Trainer's.
bool is_megatron_script(const Launch& launch);
void import_megatron_script(const Launch& launch, Translation& into);

/// Scripts have arguments of their own, so one warning lists what is left. Only a slip in a long
/// name is refused.
void warn_of_unread(const ForeignKeys& arguments, Translation& into);

}  // namespace shardsim::input
