#pragma once

#include "sim/analysis/simulate.hpp"
#include "sim/import/rules.hpp"

namespace shardsim::study {

/// Checks a scenario document against its cluster and its model. Throws InputError.
inline analysis::Setup prepare(const Value& document, const Library& library,
                               analysis::SharedWork* shared = nullptr) {
  return analysis::prepare(importers::read_scenario(document, library), library, shared);
}

/// Simulates a scenario document. Throws InputError.
inline analysis::Run evaluate(const Value& document, const Library& library,
                              const analysis::RunOptions& options = {}) {
  return analysis::simulate(prepare(document, library, options.shared), options);
}

/// The warning of a search that goes on past a defect of the simulator.
inline std::string skipped_for(const std::logic_error& defect, std::string_view candidate) {
  const std::string_view what = defect.what();
  return fmt::format("an internal error ({}) left out {}", what.substr(0, what.find('\n')),
                     candidate);
}

}  // namespace shardsim::study
