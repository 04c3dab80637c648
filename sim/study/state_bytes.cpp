#include "sim/study/state_bytes.hpp"

#include <algorithm>

#include "sim/job/precision.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

/// For each trainable parameter, beside its master copy.
double optimizer_state_bytes(const Workload& workload, double element) {
  switch (workload.optimizer) {
    case Optimizer::adamw:
    case Optimizer::adam:
    case Optimizer::adadelta:
      return 2 * element;
    case Optimizer::sgd_momentum:
    case Optimizer::lion:
      return element;
    case Optimizer::adamw_8bit:
      return 2;
    default:
      return 0;
  }
}

}  // namespace

// ZeRO's accounting (Rajbhandari et al., 2020), leaving out all that a framework might avoid.
StateBytes state_bytes(const analysis::Setup& setup, const ParallelLayout& d) {
  const Workload& workload = setup.scenario.workload;
  const model::Facts& facts = setup.model.facts();
  const int world = setup.cluster.world_size(), per_node = setup.cluster.gpus_per_node();
  const Traits& traits = traits_of(d);
  const bool casts = traits.casts_model();
  const auto low = static_cast<double>(size_of(compute_dtype(workload.precision)));
  const double kept = is_mixed(workload.precision) && !casts && !workload.lora ? 4 : low;
  const double master = casts && low < 4 ? 4 : 0;
  const bool narrows = setup.scenario.strategy.options.bf16_master_weights_and_grads;
  const double state =
      (master + optimizer_state_bytes(workload, casts ? 4 : kept)) / (narrows ? 2 : 1);

  // The ranks among which each kind of state is divided.
  const double split = std::max(d.tp, d.ep) * d.pp;
  double weight_ranks = split, gradient_ranks = split, state_ranks = split;
  if (traits.shards_units && d.sharding != Sharding::none) {
    const bool hybrid = is_hybrid(d.sharding);
    weight_ranks = gradient_ranks = state_ranks = hybrid ? per_node * split : world;
  }
  if (d.zero_stage >= 1) state_ranks = world;
  if (d.zero_stage >= 2) gradient_ranks = world;
  if (d.zero_stage >= 3) weight_ranks = world;

  const auto all = static_cast<double>(facts.parameters);
  const auto trained =
      static_cast<double>(workload.mode == Mode::train ? facts.trainable_parameters : 0);
  const double frozen = workload.quantize == Quantize::none ? low : 0.5;  // At the least.
  const double weights = (trained * kept + (all - trained) * frozen) / weight_ranks;
  const double optimizer = trained * state / state_ranks;
  const auto on = [&](Tier tier) {
    return (d.params == tier ? weights : 0) + (d.optimizer == tier ? optimizer : 0);
  };
  return {.resting = on(Tier::none),
          .gradients = d.optimizer == Tier::none ? trained * kept / gradient_ranks : 0,
          .gathered = traits.shards_units && d.sharding == Sharding::grad_op && trained > 0
                          ? all * frozen / split
                          : 0,
          .host = on(Tier::cpu) * std::min(world, per_node) * setup.scenario.strategy.options.ratio,
          .saved = trained * (kept + state)};
}

bool has_room(const analysis::Setup& setup, const ParallelLayout& d, double share) {
  const topology::NodeType& node = setup.cluster.placement().type(0);
  const StateBytes state = state_bytes(setup, d);
  return state.resting + std::max(state.gradients, state.gathered) <=
             share * static_cast<double>(node.gpu.memory) &&
         (!node.host_memory || state.host <= static_cast<double>(*node.host_memory));
}

}  // namespace shardsim::study
