// The table of keys, for editors and for people.
#pragma once

#include <string>

#include "sim/base/value.hpp"

namespace shardsim {

/// The JSON Schema (draft 7) of a scenario: docs/scenario.schema.json.
Value scenario_schema();

/// Every key as Markdown tables: the end of docs/scenario.md.
std::string key_reference();

}  // namespace shardsim
