#include "sim/analysis/ranges.hpp"

#include <algorithm>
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

std::vector<std::string> peer_groups(const Scenario& scenario) {
  const Offload& offload = scenario.strategy.offload;
  if (offload != Offload{}) return {"offload", "all"};
  const std::string framework(scenario.strategy.framework->name);
  const std::string trainer =
      scenario.software.trainer == trainer_names.front() ? "no_trainer" : "trainer";
  return {fmt::format("{}_{}", framework, trainer), trainer, framework, "all"};
}

Ranges ranges_for(const Scenario& scenario, const Library& library) {
  const Value residuals = library.preset(PresetKind::constants, "residuals").value();
  const std::vector<std::string> peers = peer_groups(scenario);
  const auto range = [&](std::string_view figure) {
    const Value& groups = residuals.at(figure);
    const Value& group = groups.at(
        *std::ranges::find_if(peers, [&](const std::string& name) { return groups.find(name); }));
    return Range{group.at("low").as_real(0, 1), group.at("high").as_real(1, 100)};
  };
  return {range("step_time"), range("allocated"), range("device"), range("host")};
}

}  // namespace shardsim::analysis
