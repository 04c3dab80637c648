// The tables of published micro-benchmarks that the built-in constants are fitted to. Each row
// names its own hardware.
#pragma once

#include "sim/study/calibrate/experiment.hpp"

namespace shardsim::study {

/// One experiment for each GPU.
std::vector<Experiment> read_kernel_benchmarks(const std::string& path, const Library& library);

/// One experiment for each system and size of communicator, without the rows marked as outliers.
std::vector<Experiment> read_collective_benchmarks(const std::string& path, const Library& library);

}  // namespace shardsim::study
