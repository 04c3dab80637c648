#pragma once

#include "sim/model/net.hpp"

namespace shardsim::model {

/// The model in a graph file (docs/tracing.md). Throws InputError, also for a setting that cannot
/// act on one.
std::unique_ptr<Net> build_traced(const Scope& root, const Value& graph);

}  // namespace shardsim::model
