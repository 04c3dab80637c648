#pragma once

#include "sim/analysis/simulate.hpp"
#include "sim/input/scenario/parse.hpp"

namespace shardsim::study {

/// Simulates a scenario document. Throws InputError.
inline analysis::Run evaluate(const Value& document, const Library& library,
                              const analysis::RunOptions& options = {}) {
  return analysis::simulate(analysis::prepare(parse_scenario(document, library), library), options);
}

/// The warning of a search that goes on past a defect of the simulator.
inline std::string skipped_for(const std::logic_error& defect, std::string_view candidate) {
  const std::string_view what = defect.what();
  return fmt::format("an internal error ({}) left out {}", what.substr(0, what.find('\n')),
                     candidate);
}

}  // namespace shardsim::study
