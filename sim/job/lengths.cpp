#include "sim/job/lengths.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "sim/job/framework_spec.hpp"

namespace shardsim::job {
namespace {

/// The z above which the standard normal distribution has `tail`.
double normal_deviate(double tail) {
  double low = -10, high = 10;
  for (int halving = 0; halving < 30; ++halving) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::numbers::sqrt2) / 2 > tail ? low : high) = middle;
  }
  return low;
}

/// The length that the longest of `samples` stays within with probability `q`.
double quantile(const SeqLen& lengths, double q, double samples) {
  const double tail = -std::expm1(std::log(q) / samples);
  auto length = static_cast<double>(lengths.max);
  if (lengths.median > 0) {
    length = static_cast<double>(lengths.median) * std::exp(lengths.sigma * normal_deviate(tail));
  } else if (const std::size_t count = lengths.lengths.size(); count > 0) {
    const auto longer = static_cast<std::size_t>(tail * static_cast<double>(count));
    length = static_cast<double>(lengths.lengths[count - 1 - std::min(longer, count - 1)]);
  } else {
    length -= tail * static_cast<double>(lengths.max - lengths.min);
  }
  return std::clamp(length, 1.0, static_cast<double>(lengths.max));
}

/// The mean of `quantile` over the `part`th of `parts` equal ranges of q.
double mean_within(const SeqLen& lengths, double samples, int part = 0, int parts = 1) {
  const int points = std::max(1000 / parts, 1);
  double total = 0;
  for (int point = 0; point < points; ++point)
    total += quantile(lengths, (part + (point + 0.5) / points) / parts, samples);
  return total / points;
}

}  // namespace

double mean_length(const SeqLen& lengths) {
  return lengths.varies() ? mean_within(lengths, 1) : static_cast<double>(lengths.max);
}

Count usual_longest(const SeqLen& lengths, Count samples) {
  return std::llround(quantile(lengths, 0.5, static_cast<double>(samples)));
}

Count longest_length(const Workload& workload) {
  const SeqLen& lengths = workload.seq_len;
  if (!lengths.lengths.empty()) return std::min(lengths.lengths.back(), lengths.max);
  if (lengths.median == 0 || !workload.dataset_samples) return lengths.max;
  const Count sequences = *workload.dataset_samples * workload.sequences_per_sample();
  return std::llround(quantile(lengths, 0.9, static_cast<double>(sequences)));
}

std::vector<Count> step_lengths(const Scenario& scenario, int replicas, int steps) {
  const Workload& workload = scenario.workload;
  const Strategy& strategy = scenario.strategy;
  const auto batch = static_cast<double>(workload.micro_batch * workload.sequences_per_sample());
  const int waiting = traits_of(strategy).ranks == Ranks::cooperating ? replicas : 1;
  // Ranks that meet only once a step compare their sums, which spread by the root of the count.
  const bool meet_in_every_pass = !*strategy.no_sync || traits_of(strategy).shards_units;
  const double narrowing =
      meet_in_every_pass ? 1 : std::sqrt(static_cast<double>(workload.grad_accum));
  const double own = mean_within(workload.seq_len, batch);
  const Count longest = longest_length(workload);
  std::vector<Count> lengths;
  lengths.reserve(steps);
  for (int step = 0; step < steps; ++step) {
    const double slowest = mean_within(workload.seq_len, batch * waiting, step, steps);
    lengths.push_back(std::min<Count>(std::llround(own + (slowest - own) / narrowing), longest));
  }
  return lengths;
}

}  // namespace shardsim::job
