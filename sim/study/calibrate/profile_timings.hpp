// The timings in profiler traces that measure the hardware. The host's do not, as the profiler
// slows it.
#pragma once

#include "sim/study/calibrate/experiment.hpp"

namespace shardsim::study {

/// Matmuls with recorded shapes, large copies to and from the host, and, given every rank's trace,
/// collectives. Adds to `warnings` what it had to leave out. Throws InputError.
std::vector<Experiment> profile_experiments(const std::vector<std::string>& paths,
                                            const Library& library,
                                            std::vector<std::string>& warnings);

}  // namespace shardsim::study
