#pragma once

#include "sim/strategy/lower.hpp"

namespace shardsim::strategy {

/// Checks the parallel sizes against the world size and the framework, and derives `grad_accum`
/// from a global batch. An impossible layout is refused with the nearest possible ones. What the
/// model can be divided by is the model's to check.
void settle_layout(Scenario& scenario, const Platform& platform);

/// The equal slices of `parameter` that FSDP2 deals out to `ranks`, padding where they run out.
Count sharded_slices(const model::Parameter& parameter, int ranks);

/// Warns where that padding is a large part of what the ranks hold.
void warn_of_padding(Scenario& scenario, const model::Model& model, const Platform& platform);

}  // namespace shardsim::strategy
