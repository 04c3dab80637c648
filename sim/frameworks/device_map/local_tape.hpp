// One GPU's part of a tape, when whole modules lie on different GPUs.
#pragma once

#include "sim/frameworks/device_map/placement.hpp"

namespace shardsim::frameworks {

/// Other GPUs' kernels are dropped and their tensors emptied, and the hidden states are sent on
/// wherever the work moves. Every pass starts and ends on the first GPU.
void keep_own_part(model::Tape& tape, const DeviceMap& map, int gpu);

}  // namespace shardsim::frameworks
