#include "sim/analysis/simulate.hpp"

#include "sim/analysis/timeline.hpp"
#include "sim/cost/bind.hpp"
#include "sim/engine/engine.hpp"

namespace shardsim::analysis {
namespace {

/// A rank that is simulated by itself takes about a quarter of a MiB.
constexpr int max_unfolded_ranks = 8192;

strategy::Platform platform_of(const topology::Cluster& cluster) {
  return {cluster.world_size(), cluster.gpus_per_node(), cluster.blas_workspace(),
          cluster.gpu_memory()};
}

}  // namespace

strategy::Platform Setup::platform() const { return platform_of(cluster); }

Setup prepare(Scenario scenario, const Library& library) {
  const topology::Cluster cluster(scenario, library);
  scenario.cluster = cluster.settings();
  scenario = strategy::settle(std::move(scenario), platform_of(cluster));

  const model::Model model(scenario);
  const model::Facts& facts = model.facts();
  Workload& workload = scenario.workload;
  workload.head = facts.head;
  workload.input_shape = facts.input_shape;
  if (workload.seq_len.max == 0) workload.seq_len.min = workload.seq_len.max = facts.seq_len;

  for (const auto* warnings : {&cluster.warnings(), &facts.warnings}) {
    scenario.warnings.insert(scenario.warnings.end(), warnings->begin(), warnings->end());
  }
  const Ranges ranges = ranges_for(scenario.strategy, library);
  return {std::move(scenario), cluster, model, ranges};
}

Run simulate(Setup setup, const RunOptions& options) {
  if (!options.fold && setup.cluster.world_size() > max_unfolded_ranks) {
    throw InputError(setup.scenario.where("cluster"),
                     "without folding, at most {} ranks can be simulated, not {}; leave out "
                     "--no-fold, which changes no result",
                     max_unfolded_ranks, setup.cluster.world_size());
  }
  strategy::Job job = strategy::lower(setup.scenario, setup.model, setup.platform());
  if (options.timelines) check_recordable(setup.scenario, job.program, options.fold);
  const auto costs = cost::bind(setup.cluster);
  engine::Result result =
      engine::run(job.program, *costs, {setup.scenario.allocator, options.fold, options.timelines});
  return {std::move(setup), std::move(job), std::move(result)};
}

}  // namespace shardsim::analysis
