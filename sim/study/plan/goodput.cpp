#include "sim/study/plan/goodput.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "sim/job/loader.hpp"
#include "sim/study/layouts.hpp"
#include "sim/study/state_bytes.hpp"

namespace shardsim::study {
namespace {

constexpr int replays = 400;
/// A run that expects more failures than this is taken at its mean, which it misses by under 2%.
constexpr double most_replayed_failures = 10'000;

/// Daly (2006): the mean time to get through `seconds` without a failure is
/// M e^(R/M) (e^(seconds/M) - 1).
double mean_to_pass(const WholeRun& run, double seconds) {
  if (std::isinf(run.mtbf)) return seconds;
  return run.mtbf * std::exp(run.restart / run.mtbf) * std::expm1(seconds / run.mtbf);
}

/// The work as whole intervals, and a last part that may be shorter. Each ends in a save.
struct Stretches {
  Stretches(const WholeRun& run, double interval)
      : whole(std::max(0.0, std::ceil(run.steps * run.step / interval - 1e-9) - 1)),
        each(interval + run.save),
        last(run.steps * run.step - whole * interval + run.save) {}

  double whole, each, last;
};

double replay(const WholeRun& run, double interval, std::mt19937_64& random) {
  Stretches left(run, interval);
  double now = run.load;
  for (double recovery = 0;; recovery = run.restart) {
    // The standard distributions differ between libraries.
    const double uniform = (static_cast<double>(random() >> 11) + 0.5) * 0x1p-53;
    const double until_failure = -run.mtbf * std::log(uniform);
    const double to_finish = recovery + left.whole * left.each + left.last;
    if (until_failure >= to_finish) return now + to_finish;
    now += until_failure;
    left.whole -= std::clamp(std::floor((until_failure - recovery) / left.each), 0.0, left.whole);
  }
}

}  // namespace

WholeRun whole_run(const analysis::Setup& setup, double steps, double step) {
  const std::optional<Failures>& failures = setup.scenario.cluster.failures;
  if (!failures) return {.steps = steps, .step = step};
  const double rate = static_cast<double>(failures->storage_rate) * setup.cluster.nodes();
  const model::Facts& facts = setup.model.facts();
  const auto reading = [&](Count parameters) {
    return static_cast<double>(job::checkpoint_bytes(setup.scenario, parameters)) / rate;
  };
  const double save = state_bytes(setup, layout_of(setup.scenario)).saved / rate;
  const Count trained = save > 0 ? facts.trainable_parameters : 0;
  return {.steps = steps,
          .step = step,
          .load = reading(facts.parameters),
          .save = save,
          .restart = failures->restart_s + save + reading(facts.parameters - trained),
          .mtbf = failures->gpu_mtbf_s / setup.cluster.world_size()};
}

double best_interval(const WholeRun& run) {
  if (std::isinf(run.mtbf)) return run.steps * run.step;
  // With x = T/M, the time for each unit of work is least where x + ln(1 - x) = -C/M. For a short
  // save C that is Young's T = sqrt(2 C M).
  double low = 0, high = 1;
  for (int i = 0; i < 50; ++i) {
    const double x = (low + high) / 2;
    (x + std::log1p(-x) > -run.save / run.mtbf ? low : high) = x;
  }
  return std::clamp(std::round(low * run.mtbf / run.step), 1.0, run.steps) * run.step;
}

double expected_seconds(const WholeRun& run, double interval) {
  const Stretches work(run, interval);
  return run.load + (work.whole > 0 ? work.whole * mean_to_pass(run, work.each) : 0) +
         mean_to_pass(run, work.last);
}

std::vector<double> replayed_seconds(const WholeRun& run, double interval,
                                     const analysis::Range& step_range) {
  std::mt19937_64 random(1);
  std::vector<double> lengths;
  for (int i = 0; i < replays; ++i) {
    WholeRun trial = run;
    trial.step *= step_range.quantile((i + 0.5) / replays);
    const double mean = expected_seconds(trial, interval);
    lengths.push_back(mean / run.mtbf < most_replayed_failures ? replay(trial, interval, random)
                                                               : mean);
  }
  std::ranges::sort(lengths);
  return lengths;
}

}  // namespace shardsim::study
