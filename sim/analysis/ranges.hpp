// How far real runs have been from the predictions for similar jobs. docs/accuracy.md has the
// method.
#pragma once

#include <string>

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
  Range step_time, allocated, device;
};

/// The name of the jobs that are similar to this one: "offload", or else its framework's.
std::string_view peer_group(const Strategy& strategy);

/// From topologies/constants/residuals.yaml. A figure that too few similar jobs report takes the
/// range of all jobs.
Ranges ranges_for(const Strategy& strategy, const Library& library);

}  // namespace shardsim::analysis
