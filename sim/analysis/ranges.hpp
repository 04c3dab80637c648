// How far real runs have been from the predictions for similar jobs. docs/accuracy.md has the
// method.
#pragma once

#include <string>
#include <vector>

#include "sim/base/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::analysis {

/// Eight in ten measurements lay between these multiples of their predictions.
struct Range {
  double low = 1, high = 1;

  // The whole distribution is taken for log-logistic, with a median of 1 and a spread on each side.
  /// The factor that `share` of the measurements stay below.
  [[nodiscard]] double quantile(double share) const;
  [[nodiscard]] double share_below(double factor) const;
};

struct Ranges {
  Range step_time, allocated, device, host;
};

/// The groups of jobs that are like this one, the closest first and "all" last. Jobs are alike if
/// they offload, or else by their framework and by whether they name their trainer.
std::vector<std::string> peer_groups(const Scenario& scenario);

/// From topologies/constants/residuals.yaml, for the closest group that it has for each figure.
Ranges ranges_for(const Scenario& scenario, const Library& library);

}  // namespace shardsim::analysis
