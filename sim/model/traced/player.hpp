#pragma once

#include "sim/model/net.hpp"
#include "sim/model/traced/steps.hpp"
#include "sim/model/traced/weights.hpp"

namespace shardsim::model::traced {

/// Runs a model's program as its forward. Each autograd node becomes an `Op`, and each block a
/// layer. A step that does not fit `weights` is refused at `file`. All three outlive the trace.
Output play(Trace& trace, const Program& program, const TracedWeights& weights, const Where& file);

}  // namespace shardsim::model::traced
