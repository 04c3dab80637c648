// What one micro-batch costs at the least, read off the model's tape without simulating.
#pragma once

#include "sim/analysis/simulate.hpp"

namespace shardsim::study {

struct PassCost {
  /// Its kernels, and the collectives that they wait for, each with the hardware to itself.
  double seconds = 0;
  Bytes peak = 0;             ///< Of activations, in forward.
  Bytes saved_in_layers = 0;  ///< Activations that the repeated blocks keep for backward.
};

/// For the shortest sample of a job without a pipeline.
PassCost pass_cost(const analysis::Setup& setup);

}  // namespace shardsim::study
