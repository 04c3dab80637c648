#pragma once

#include <string>

#include "sim/study/plan/largest.hpp"
#include "sim/study/plan/plan.hpp"

namespace shardsim::output {

/// The frontier, the smallest clusters and the choice; with `all`, every cluster that fits.
std::string plan_report(const study::Plan& plan, bool all = false);
std::string largest_report(const study::Largest& largest);

/// Writes the choices as an HDF5 file and as a CSV file. Either path may be empty.
void save_plan(const study::Plan& plan, const std::string& hdf5, const std::string& csv);

}  // namespace shardsim::output
