#pragma once

#include <map>
#include <string>

#include "sim/base/value.hpp"

namespace shardsim::report {

/// A topology document of one node type as YAML, below `heading` as a comment. `assumptions` are
/// marked above the top-level keys and the keys of `node` that they name.
std::string topology_yaml(const Value& document, std::string_view heading,
                          const std::map<std::string, std::string>& assumptions = {});

}  // namespace shardsim::report
