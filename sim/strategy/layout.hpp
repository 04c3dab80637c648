#pragma once

#include "sim/strategy/lower.hpp"

namespace shardsim::strategy {

/// Checks the parallel sizes against the world size and the framework, and derives `grad_accum`
/// from a global batch. An impossible layout is refused with the nearest possible ones. What the
/// model can be divided by is the model's to check.
void settle_layout(Scenario& scenario, const Platform& platform);

}  // namespace shardsim::strategy
