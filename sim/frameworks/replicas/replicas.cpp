// Independent copies of the model, one on each GPU, which never communicate. This is how inference
// is spread over GPUs with accelerate's PartialState.split_between_processes, or under torchrun
// with no wrapper. Each rank runs exactly what a job on one GPU would.
#include "sim/frameworks/single/single.hpp"

namespace shardsim::frameworks {
namespace {

void resolve_replicas(Scenario& scenario, const Platform& platform) {
  if (platform.world_size == 1) return;
  if (trains(scenario)) {
    scenario.warnings.emplace_back(
        "strategy.framework: replicas never average their gradients, so each GPU trains a "
        "different model. To train one model, use ddp.");
  }
  if (scenario.strategy.init == Init::rank0) {
    scenario.warnings.emplace_back(
        "strategy.init: replicas cannot broadcast the weights from rank 0, so each loads the model "
        "itself, as with init: full");
    scenario.strategy.init = Init::full;
  }
}

/// Training needs the gradients averaged, so searches offer replicas for inference only.
std::vector<OfferedLayout> replicas_layouts(const LayoutQuery& query) {
  if (query.trains || query.world_size == 1) return {};
  return {{{}, Preference::replicated}};
}

}  // namespace

extern const FrameworkSpec replicas_spec{
    .name = "replicas",
    .traits = {.ranks = Ranks::independent},
    .resolve_defaults = resolve_replicas,
    .wrap = wrap_single,
    .advisor = {.layouts = replicas_layouts},
    .wording = {.title = "independent replicas",
                .how_to_choose = "one process on each GPU, with no DDP wrapper"}};

void leave_unwrapped(Scenario& scenario) {
  Strategy& strategy = scenario.strategy;
  strategy.framework = &replicas_spec;
  strategy.offload = {};
  if (strategy.init == Init::rank0) strategy.init = Init::full;
}

}  // namespace shardsim::frameworks
