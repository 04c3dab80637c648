// How a job is divided over its GPUs: the part of a strategy that `advise` and `plan` choose.
// "ZeRO-3 with the optimizer on the CPU" is a layout, and so is "Megatron, TP 8, PP 4".
#pragma once

#include <algorithm>

#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// A setting that the framework does not read keeps its default, so that layouts which run alike
/// compare equal.
struct ParallelLayout {
  const FrameworkSpec* framework = nullptr;
  Sharding sharding = Sharding::full;
  int zero_stage = 0;
  Tier optimizer = Tier::none, params = Tier::none;  ///< Where they are offloaded to.
  int tp = 1, pp = 1, cp = 1, ep = 1, virtual_stages = 1;

  /// The order serves only to key a map: it compares frameworks by their addresses.
  auto operator<=>(const ParallelLayout&) const = default;

  [[nodiscard]] bool splits_model() const { return tp * pp * cp * ep > 1; }
  /// The farthest place that anything is offloaded to.
  [[nodiscard]] Tier tier() const { return std::max(optimizer, params); }
};

inline ParallelLayout layout_of(const Scenario& scenario) {
  const Strategy& s = scenario.strategy;
  return {s.framework, s.sharding, s.zero_stage, s.offload.optimizer, s.offload.params, s.tp,
          s.pp,        s.cp,       s.ep,         s.virtual_stages};
}

}  // namespace shardsim
