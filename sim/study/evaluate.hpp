#pragma once

#include "sim/analysis/simulate.hpp"
#include "sim/scenario/parse.hpp"

namespace shardsim::study {

/// Simulates a scenario document. Throws InputError.
inline analysis::Run evaluate(const Value& document, const Library& library,
                              const analysis::RunOptions& options = {}) {
  return analysis::simulate(analysis::prepare(parse_scenario(document, library), library), options);
}

}  // namespace shardsim::study
