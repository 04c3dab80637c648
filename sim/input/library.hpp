#pragma once

#include "sim/base/library.hpp"

namespace shardsim::input {

/// The presets built into the executable, and the file system.
const Library& standard_library();

}  // namespace shardsim::input
