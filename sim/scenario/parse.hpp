#pragma once

#include <string_view>

#include "sim/base/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Checks a scenario document against the table of keys and resolves what it names.
Scenario parse_scenario(const Value& document, const Library& library);

/// `--set KEY=VALUE`: a copy of `document` with the key set and the keys that it replaces dropped.
Value with_setting(const Value& document, std::string_view key, const Value& value);

/// The settings as a document with every default filled in, itself a valid scenario.
Value scenario_document(const Scenario& scenario);

}  // namespace shardsim
