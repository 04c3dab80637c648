#include "sim/analysis/ranges.hpp"

#include <cmath>

#include "sim/job/framework_spec.hpp"

namespace shardsim::analysis {

double Range::quantile(double share) const {
  const double distance = std::abs(std::log(share / (1 - share))) / std::log(9.0);
  return std::pow(share < 0.5 ? low : high, distance);
}

double Range::share_below(double factor) const {
  const double spread = std::abs(std::log(factor < 1 ? low : high));
  if (spread == 0) return factor < 1 ? 0 : 1;
  return 1 / (1 + std::pow(9.0, -std::log(factor) / spread));
}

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
