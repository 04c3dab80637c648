// One scenario document from everything that a user gave.
#pragma once

#include <string_view>

#include "sim/base/library.hpp"

namespace shardsim::input {

/// From the weakest to the strongest. Any may be null.
struct ScenarioSources {
  Value document;
  /// As the scenario keys of the same names take them: a name, a path, a mapping or a command.
  Value accelerate, deepspeed, launch, model, cluster;
  Value::Map settings;  ///< Dotted keys, in the order in which they are set.
};

/// The sources merged, with `accelerate`, `deepspeed` and `launch` translated into settings. The
/// result is for `parse_scenario`, and keeps any `sweep` block.
Value load_scenario(const ScenarioSources& sources, const Library& library);

/// KEY=VALUE as `flag` takes it; VALUE is YAML.
std::pair<std::string, Value> parse_setting(std::string_view text, const std::string& flag);

}  // namespace shardsim::input
