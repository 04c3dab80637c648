#include "sim/analysis/ranges.hpp"

#include "sim/job/framework_spec.hpp"

namespace shardsim::analysis {

std::string_view peer_group(const Strategy& strategy) {
  const Offload& offload = strategy.offload;
  const bool offloads = offload.params != Tier::none || offload.optimizer != Tier::none ||
                        offload.activations != Tier::none;
  return offloads ? "offload" : strategy.framework->name;
}

Ranges ranges_for(const Strategy& strategy, const Library& library) {
  const Value residuals = library.preset(PresetKind::constants, "residuals").value();
  const auto range = [&](std::string_view figure) {
    const Value& groups = residuals.at(figure);
    const Value* similar = groups.find(peer_group(strategy));
    const Value& group = similar != nullptr ? *similar : groups.at("all");
    return Range{group.at("low").as_real(0, 1), group.at("high").as_real(1, 100)};
  };
  return {range("step_time"), range("allocated"), range("device")};
}

}  // namespace shardsim::analysis
