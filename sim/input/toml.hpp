#pragma once

#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::input {

/// A TOML document, within YAML's limits. Dates are text. `source` names it in messages.
Value parse_toml(std::string_view text, const std::string& source);

}  // namespace shardsim::input
