#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// Translates what the scenario keys of these names hold; any may be null. A configuration that
/// is named here replaces one that the launch command or the accelerate file points to.
Translation translate(const Value& accelerate, const Value& deepspeed, const Value& launch);

}  // namespace shardsim::importers
