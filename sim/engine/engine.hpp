#pragma once

#include "sim/cost/costs.hpp"
#include "sim/engine/result.hpp"
#include "sim/program/program.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::engine {

struct Options {
  AllocatorSettings allocator;
  bool fold = true;
  bool timelines = false;
  /// Off, every fast path gives way to its plain twin. Only `stats` may differ.
  bool shortcuts = true;
};

/// Replays `program` on every rank. A deadlock throws std::logic_error saying who waits for whom.
Result run(const program::Program& program, cost::Costs& costs, const Options& options);

}  // namespace shardsim::engine
