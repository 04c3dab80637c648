#pragma once

#include <string>

#include "sim/base/library.hpp"

namespace shardsim::importers {

/// The scenario that the file at `path` holds. For a recipe, a launch script, or a configuration of
/// accelerate or DeepSpeed, it is the scenario that imports the file. `text` tells which it is.
Value scenario_in_file(const std::string& text, const std::string& path, const Library& library);

}  // namespace shardsim::importers
