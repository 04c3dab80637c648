// What a layout needs for the model's state alone, by formula. Searches use it to pass over layouts
// without simulating them.
#pragma once

#include "sim/analysis/simulate.hpp"

namespace shardsim::study {

/// Lower bounds on the model state that a GPU, and a node's RAM, must hold.
struct StateBytes {
  double resting = 0;  ///< Weights, master weights and optimizer state on a GPU.
  double gradients = 0;
  double gathered = 0;  ///< Whole weights that FSDP keeps from forward to backward.
  double host = 0;
  double saved = 0;  ///< A checkpoint of the whole job: trained weights and optimizer state.
};
StateBytes state_bytes(const analysis::Setup& setup, const ParallelLayout& layout);
/// Whether that state fits in a node's RAM, and in `share` of a GPU.
bool has_room(const analysis::Setup& setup, const ParallelLayout& d, double share = 1);

}  // namespace shardsim::study
