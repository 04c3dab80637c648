#pragma once

#include <string>

#include "sim/analysis/simulate.hpp"

namespace shardsim::store {

/// Writes the recorded timelines in the Trace Event Format, which Perfetto opens: a process for
/// each class of ranks, a track for each stream and one for the phases, and memory as counters.
void write_trace(const std::string& path, const analysis::Run& run);

}  // namespace shardsim::store
