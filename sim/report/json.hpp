#pragma once

#include <string>

#include "sim/base/value.hpp"

namespace shardsim::report {

/// JSON text that is the same byte for byte for equal values: one line, or indented.
std::string to_json(const Value& value, bool indent = false);

}  // namespace shardsim::report
