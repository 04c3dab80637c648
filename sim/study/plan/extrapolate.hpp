#pragma once

#include "sim/analysis/summary.hpp"

namespace shardsim::study {

/// Once a pipeline is full, every further micro-batch adds the same time and work, and no memory.
/// Given steps of m and n micro-batches, this is the one of n + `strides` (n - m).
analysis::Summary extrapolate(const analysis::Summary& shorter, const analysis::Summary& longer,
                              double strides);

}  // namespace shardsim::study
