#pragma once

#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::input {

/// Reads YAML, and so JSON. `source` names it in errors and anchors its relative paths.
Value parse_yaml(std::string_view text, const std::string& source);
Value read_yaml(const std::string& path);

}  // namespace shardsim::input
