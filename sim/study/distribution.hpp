// The ways to spread a job over its GPUs that `advise` and `plan` choose among.
#pragma once

#include <string>
#include <vector>

#include "sim/analysis/simulate.hpp"

namespace shardsim::study {

/// What does not apply under the framework keeps its default, so that equal ones compare equal.
struct Distribution {
  Framework framework = Framework::single;
  Sharding sharding = Sharding::full;
  int zero_stage = 0;
  Tier optimizer = Tier::none, params = Tier::none;  ///< Where they are offloaded.
  int tp = 1, pp = 1, cp = 1, ep = 1, virtual_stages = 1;

  auto operator<=>(const Distribution&) const = default;

  [[nodiscard]] bool is_fsdp() const {
    return framework == Framework::fsdp1 || framework == Framework::fsdp2;
  }
  [[nodiscard]] bool splits_model() const { return tp * pp * cp * ep > 1; }
  /// The farthest place that anything is offloaded to.
  [[nodiscard]] Tier tier() const { return std::max(optimizer, params); }
  [[nodiscard]] int replicas(int world_size) const { return world_size / (tp * pp * cp); }

  /// Every key that it decides, with the options that nobody would run it without.
  [[nodiscard]] Value::Map settings() const;
  /// "ZeRO-3, optimizer on CPU", "Megatron, TP 8, PP 4"
  [[nodiscard]] std::string words() const;
  /// What to do to get here from `before`: "switch to FSDP2", "stop offloading".
  [[nodiscard]] std::string words_from(const Distribution& before) const;
  /// Whether getting here from `before` takes changes to the model's code, not only to its
  /// configuration.
  [[nodiscard]] bool rewrites(const Distribution& before) const;
};

/// Of a settled scenario.
Distribution distribution_of(const Scenario& scenario);

/// Those worth trying for the job on its cluster: without offload first, and the simpler first.
/// FSDP is of the job's own version, otherwise FSDP2. The simulator may still refuse some.
std::vector<Distribution> distributions(const analysis::Setup& setup);

/// Lower bounds on the model state that a GPU, and a node's RAM, must hold.
struct StateBytes {
  double resting = 0;  ///< Weights, master weights and optimizer state on a GPU.
  double gradients = 0;
  double gathered = 0;  ///< Whole weights that FSDP keeps from forward to backward.
  double host = 0;
};
StateBytes state_bytes(const analysis::Setup& setup, const Distribution& distribution);
/// Whether that state fits in a node's RAM, and in `share` of a GPU.
bool has_room(const analysis::Setup& setup, const Distribution& d, double share = 1);

/// The samples in a step of a settled scenario.
Count global_batch_of(const analysis::Setup& setup);

/// Divisors of `samples` from 1 to `samples`, each at least half as large again as the last.
std::vector<Count> micro_batch_sizes(Count samples);

}  // namespace shardsim::study
