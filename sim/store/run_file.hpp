#pragma once

#include <string>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"
#include "sim/store/hdf5.hpp"

namespace shardsim::store {

/// Writes `ranks`, `nodes`, `classes` and the attribute `summary` under `group`. The run must have
/// recorded its timelines.
void write_run(Hdf5File& file, const analysis::Run& run, const analysis::Summary& summary,
               const std::string& group = "");

/// The bytes of a file that holds this run alone.
std::string run_image(const analysis::Run& run, const analysis::Summary& summary);

}  // namespace shardsim::store
