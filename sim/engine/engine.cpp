#include "sim/engine/engine.hpp"

#include "sim/base/error.hpp"
#include "sim/engine/simulation.hpp"

namespace shardsim::engine {

Result run(const program::Program& program, cost::Costs& costs, const Options& options) {
  ensure(!program.role_of_rank.empty(), "a program has a rank");
  BoundProgram bound(program, costs, options.fold);
  Result result;
  for (const bool limited : {true, false}) {
    Simulation simulation(bound, options, limited);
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
  result.class_of_rank = std::move(bound.class_of_rank);
  result.stats.split_by = std::move(bound.split_by);
  return result;
}

}  // namespace shardsim::engine
