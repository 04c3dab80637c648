#include "sim/analysis/simulate.hpp"

#include <algorithm>

#include "sim/analysis/timeline.hpp"
#include "sim/cost/bind.hpp"
#include "sim/engine/engine.hpp"
#include "sim/frameworks/registry.hpp"
#include "sim/job/vllm.hpp"
#include "sim/scenario/axis_error.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/scenario/nearest_sizes.hpp"

namespace shardsim::analysis {
namespace {

/// A rank that is simulated by itself takes about a quarter of a MiB.
constexpr int max_unfolded_ranks = 8192;
/// How many times a refused size a suggested one may be.
constexpr int farthest_larger_size = 4;

job::Platform platform_of(const topology::Cluster& cluster) {
  return {cluster.world_size(), cluster.gpus_per_node(), cluster.blas_workspace(),
          cluster.gpu_memory(), cluster.gpu_context(0)};
}

/// Gives `error` the sizes on either side that the cluster, the framework and the model all allow.
AxisError with_valid_sizes(const AxisError& error, const Scenario& scenario,
                           const job::Platform& platform) {
  int Strategy::* const axis = error.axis() == "tp"   ? &Strategy::tp
                               : error.axis() == "cp" ? &Strategy::cp
                               : error.axis() == "pp" ? &Strategy::pp
                                                      : &Strategy::ep;
  const auto allowed = [&](Count size) {
    if (platform.world_size % size != 0) return false;
    Scenario trial = scenario;
    trial.strategy.*axis = static_cast<int>(size);
    try {
      const model::Model model(frameworks::resolve(std::move(trial), platform));
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  const int refused = scenario.strategy.*axis;
  const int largest = std::min(platform.world_size, refused * farthest_larger_size);
  const std::string sizes = nearest_sizes(refused, largest, allowed);
  return sizes.empty() ? error : error.with_sizes(scenario, error.axis() + '=' + sizes);
}

/// Resolves the defaults of `scenario`, and builds its model.
model::Model resolve_and_build_model(Scenario& scenario, const job::Platform& platform,
                                     SharedWork* shared) {
  try {
    Scenario resolved = frameworks::resolve(scenario, platform);
    model::Model model = shared != nullptr ? shared->model_of(resolved) : model::Model(resolved);
    scenario = std::move(resolved);
    return model;
  } catch (const AxisError& error) {
    throw with_valid_sizes(error, scenario, platform);
  }
}

}  // namespace

job::Platform Setup::platform() const { return platform_of(cluster); }

Setup prepare(Scenario scenario, const Library& library, SharedWork* shared) {
  const topology::Cluster cluster(scenario, library);
  scenario.cluster = cluster.settings();
  const model::Model model = resolve_and_build_model(scenario, platform_of(cluster), shared);
  if (const auto warn = scenario.strategy.framework->warn) {
    warn(scenario, model, platform_of(cluster));
  }
  const model::Facts& facts = model.facts();
  Workload& workload = scenario.workload;
  workload.head = facts.head;
  workload.input_shape = facts.input_shape;
  if (workload.seq_len.max == 0) workload.seq_len.min = workload.seq_len.max = facts.seq_len;

  if (const auto vllm = job::vllm_memory(scenario, model, platform_of(cluster));
      vllm && vllm->tensor_parallel > 1 && !workload.rollout->tensor_parallel && vllm->starts()) {
    scenario.warnings.push_back(
        fmt::format("vLLM's share of one GPU cannot hold the model, so {} is taken to be {}",
                    keys::rollout_tensor_parallel, vllm->tensor_parallel));
  }
  for (const auto* warnings : {&cluster.warnings(), &facts.warnings}) {
    scenario.warnings.insert(scenario.warnings.end(), warnings->begin(), warnings->end());
  }
  const Ranges ranges = ranges_for(scenario, library);
  return {std::move(scenario), cluster, model, ranges};
}

Run simulate(Setup setup, const RunOptions& options) {
  if (!options.fold && setup.cluster.world_size() > max_unfolded_ranks) {
    throw InputError(setup.scenario.where("cluster"),
                     "without folding, at most {} ranks can be simulated, not {}; leave out "
                     "--no-fold, which changes no result",
                     max_unfolded_ranks, setup.cluster.world_size());
  }
  job::LoweredJob job = job::lower(setup.scenario, setup.model, setup.platform());
  if (options.timelines) check_recordable(setup.scenario, job.program, options.fold);
  engine::Options how{setup.scenario.allocator, options.fold, options.timelines};
  if (setup.scenario.behaviours.pins_exact_sizes) how.allocator.pinned_max_round_threshold_mb = 0;
  engine::Result result = options.shared != nullptr
                              ? options.shared->run(job.program, setup.cluster, how)
                              : engine::run(job.program, *cost::bind(setup.cluster), how);
  return {std::move(setup), std::move(job), std::move(result)};
}

}  // namespace shardsim::analysis
