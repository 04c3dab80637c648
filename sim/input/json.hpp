#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::input {

/// A JSON document, or why the text is none. Comments are allowed.
struct JsonOutcome {
  std::optional<Value> document;
  Where error_place;
  std::string error;
};

/// yaml-cpp reads most JSON too, but twenty times slower, and it refuses surrogate pairs.
JsonOutcome parse_json(std::string_view text, const Where& place, std::vector<Where>* repeated);

}  // namespace shardsim::input
