// What samples of different lengths mean for a step.
//
// A micro-batch is padded to its longest sample, and ranks wait for the one with the longest batch.
// The longest of n samples has the quantile function Q(q^(1/n)), where Q is one sample's, so
// nothing has to be drawn and no figure depends on a seed.
#pragma once

#include <algorithm>
#include <vector>

#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

/// Whether one step's lengths can differ from the next one's.
inline bool steps_differ(const Workload& workload) {
  return workload.seq_len.varies() && !workload.packing;
}

/// The most different lengths that a job of so many micro-batches has to trace.
inline Count distinct_lengths(const Workload& workload, Count batches) {
  const SeqLen& lengths = workload.seq_len;
  if (!steps_differ(workload)) return 1;
  return std::min(lengths.per_sample() ? workload.steps.value_or(1) : batches,
                  lengths.max - lengths.min + 1);
}

/// Of one sample, without padding.
double mean_length(const SeqLen& lengths);

/// The median of the longest among `samples`.
Count usual_longest(const SeqLen& lengths, Count samples);

/// The longest sample that the run will meet: the cap, unless the dataset is so small that it stays
/// below that nine times in ten.
Count longest_length(const Workload& workload);

/// The length of the slowest rank's micro-batches in `steps` equally likely steps, rising.
std::vector<Count> step_lengths(const Scenario& scenario, int replicas, int steps);

}  // namespace shardsim::job
