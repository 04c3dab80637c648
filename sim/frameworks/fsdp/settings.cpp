#include "sim/frameworks/fsdp/settings.hpp"

#include "sim/frameworks/single/single.hpp"

namespace shardsim::frameworks {

void resolve_fsdp_defaults(Scenario& scenario) {
  scenario.strategy.no_sync =
      scenario.strategy.no_sync.value_or(scenario.behaviours.accumulates_without_sync);
  Offload& offload = scenario.strategy.offload;
  if (offload.params == Tier::nvme || offload.optimizer == Tier::nvme) {
    throw InputError(scenario.where(offload.params == Tier::nvme ? keys::offload_params
                                                                 : keys::offload_optimizer),
                     "FSDP cannot offload to nvme; use cpu, or deepspeed with zero_stage 3");
  }
  if (offload.params == Tier::none && offload.optimizer == Tier::cpu) {
    throw InputError(scenario.where(keys::offload_optimizer),
                     "FSDP cannot offload the optimizer alone, since it runs where the parameter "
                     "shards are; set strategy.offload.params to cpu too, or use deepspeed");
  }
  if (offload.params == Tier::cpu && offload.optimizer == Tier::none) {
    offload.optimizer = Tier::cpu;
    if (scenario.workload.mode == Mode::train) {
      scenario.warnings.emplace_back(
          "strategy.offload.optimizer: FSDP offloads gradients and the optimizer with the "
          "parameters, so it runs as cpu");
    }
  }
}

std::vector<OfferedLayout> fsdp_layouts(const LayoutQuery& query) {
  std::vector<OfferedLayout> layouts;
  if (query.world_size > 1) {
    layouts.push_back({{}, Preference::sharded});
    if (query.trains) layouts.push_back({{.sharding = Sharding::grad_op}, Preference::sharded});
    if (query.nodes > 1 && query.gpus_per_node > 1) {
      layouts.push_back({{.sharding = Sharding::hybrid}, Preference::sharded});
    }
  }
  if (query.world_size > 1 || traits_of(query.own).shards_units) {
    layouts.push_back({{.optimizer = Tier::cpu, .params = Tier::cpu},
                       Preference::offloaded_without_cpu_optimizer});
  }
  return layouts;
}

std::string fsdp_title(const ParallelLayout& layout) {
  std::string title(layout.framework->wording.title);
  if (layout.sharding == Sharding::full) return title;
  if (layout.sharding == Sharding::none) return title + " unsharded";
  return title + (layout.sharding == Sharding::grad_op ? " without resharding" : " hybrid");
}

Remedy wrap_each_layer(const Scenario& scenario) {
  return {Goal::less_waste, scenario.strategy.wrap.kind != Wrap::Kind::layer, "wrap each layer",
          set_word(keys::wrap, "layer")};
}

void place_frozen_under_fsdp(Scenario& scenario) {
  if (scenario.workload.objective == Objective::distill &&
      scenario.behaviours.teacher_outside_fsdp && !layout_of(scenario).splits_model())
    leave_unwrapped(scenario);
}

}  // namespace shardsim::frameworks
