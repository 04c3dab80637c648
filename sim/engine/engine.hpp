#pragma once

#include <memory>
#include <vector>

#include "sim/cost/costs.hpp"
#include "sim/engine/result.hpp"
#include "sim/program/program.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::engine {

struct Routing;
/// The latest first.
using KnownRoutes = std::vector<std::shared_ptr<const Routing>>;

struct Options {
  AllocatorSettings allocator;
  bool fold = true;
  bool timelines = false;
  /// Off, every fast path gives way to its plain twin. Only `stats` may differ.
  bool shortcuts = true;
};

/// Replays `program` on every rank. A deadlock throws std::logic_error saying who waits for whom.
/// `known` belongs with `costs`, and saves routing transfers that an earlier program had too.
Result run(const program::Program& program, cost::Costs& costs, const Options& options,
           KnownRoutes* known = nullptr);

}  // namespace shardsim::engine
