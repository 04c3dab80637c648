#pragma once

#include "sim/input/import/translation.hpp"

namespace shardsim::input {

/// Translates what the scenario keys of these names hold; any may be null. A configuration that
/// is named here replaces one that the launch command or the accelerate file points to.
Translation translate(const Value& accelerate, const Value& deepspeed, const Value& launch);

}  // namespace shardsim::input
