#pragma once

#include "sim/input/import/translation.hpp"
#include "sim/scenario/parse.hpp"
#include "tools/fuzz/presets_only.hpp"

namespace shardsim::fuzz {

/// Importers leave most checks to the scenario's parser.
inline void parse_translated(const input::Translation& translation) {
  const Value document = overlaid(translation.assumed, translation.stated);
  parse_scenario(document.with("model", Value::text("gpt2")), PresetsOnly());
}

}  // namespace shardsim::fuzz
