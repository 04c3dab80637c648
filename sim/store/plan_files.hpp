#pragma once

#include <string>

#include "sim/study/plan/plan.hpp"

namespace shardsim::store {

/// Writes the choices as an HDF5 file and as a CSV file. Either path may be empty.
void save_plan(const study::Plan& plan, const std::string& hdf5, const std::string& csv);

}  // namespace shardsim::store
