// The tools that are built on Trainer, and where their defaults differ from its own.
#pragma once

#include "sim/input/import/launch.hpp"

namespace shardsim::input {

/// `trl` also stands for Trainer itself, whose defaults TRL keeps.
enum class Tool : std::uint8_t { trl, llamafactory, swift, axolotl };

/// The tool that the launcher, the script or the spelling of the arguments points to.
Tool tool_of(const Launch& launch, const Value& arguments);
Where default_of(Tool tool, const Value& arguments);

/// Replaces Trainer's default batches, length and checkpointing by the tool's.
void assume_tool_defaults(Tool tool, const Value& given, ForeignKeys& arguments, Translation& into);

/// Whether the tool leaves the weights in 16 bits when no argument gives their dtype.
bool loads_half(Tool tool, const Translation& into);

/// The DeepSpeed configuration that ms-swift means by a name such as `zero3_offload`. Null for any
/// other text.
Value swift_configuration(const Value& name);

}  // namespace shardsim::input
