#pragma once

#include <string>

#include "sim/base/value.hpp"

namespace shardsim::report {

/// A scenario document as block YAML. With `provenance`, a comment after each setting says where
/// it came from: a file and line, a flag, or "default".
std::string scenario_yaml(const Value& document, bool provenance = false);

}  // namespace shardsim::report
