#pragma once

#include "sim/base/library.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Checks a scenario document against the table of keys and resolves what it names.
Scenario parse_scenario(const Value& document, const Library& library);

/// The settings that apply, as a document that is itself a valid scenario. Presets are named and
/// files are inlined. Each value that was given keeps its place.
Value scenario_document(const Scenario& scenario);
/// The same with any `sweep` block, as `show` prints it.
Value shown_document(const Scenario& scenario);

}  // namespace shardsim
