#pragma once

#include "sim/input/import/translation.hpp"

namespace shardsim::input {

/// Reads a DeepSpeed configuration last, since its "auto" values come from the other sources.
void import_deepspeed(const Value& config, Translation& into);

/// Offloads as DeepSpeed would in the stage already translated, and warns where it would not.
void translate_offload(const Value& optimizer_device, const Value& param_device, Translation& into);

}  // namespace shardsim::input
