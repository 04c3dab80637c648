#pragma once

#include <string>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"

namespace shardsim::report {

/// One screen about a run: the verdict, the memory and the step. Warnings are not part of it.
std::string run_report(const analysis::Setup& setup, const analysis::Summary& summary);

/// "32 x model.layers.*.mlp gate (2.69 GiB)"
std::string describe(const analysis::LiveTensors& tensors);

/// What comes before any figure of a job that was not read whole; otherwise empty.
std::string unmodelled_headline(const std::vector<std::string>& unmodelled);
/// The warnings that this headline does not hold.
std::vector<std::string> other_warnings(const analysis::Summary& summary);

}  // namespace shardsim::report
