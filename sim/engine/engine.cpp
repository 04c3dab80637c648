#include "sim/engine/engine.hpp"

#include "sim/base/error.hpp"
#include "sim/engine/simulation.hpp"

namespace shardsim::engine {
namespace {

Result simulate(const BoundProgram& bound, const SplitProgram* split, const cost::Costs& costs,
                const Options& options) {
  Result result{.class_of_rank = bound.class_of_rank, .stats = {.split_by = bound.split_by}};
  for (const bool limited : {true, false}) {
    Simulation simulation(bound, split, options, limited);
    const std::optional<Failure> on_gpu = simulation.run();
    HostUse hosts = simulation.host_use(costs);
    simulation.add_counters(result.stats);
    if (limited) {
      result.failure = on_gpu;
      keep_first(result.failure, std::move(hosts.failure));
    }
    if (on_gpu) continue;
    result.classes = simulation.take_classes();
    result.nodes = std::move(hosts.nodes);
    break;
  }
  return result;
}

}  // namespace

Result run(const program::Program& program, cost::Costs& costs, const Options& options,
           KnownRoutes* known) {
  ensure(!program.role_of_rank.empty(), "a program has a rank");
  const BoundProgram bound(program, costs, options.fold, known);
  std::optional<SplitProgram> split;
  if (options.shortcuts && !options.timelines) split = split_program(bound);
  try {
    return simulate(bound, split ? &*split : nullptr, costs, options);
  } catch (const TooManyMemoryEvents&) {
    return simulate(bound, nullptr, costs, options);
  }
}

}  // namespace shardsim::engine
