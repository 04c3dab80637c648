#include "sim/study/plan/goodput.hpp"

#include <cmath>
#include <numeric>

#include "tests/support/catch.hpp"

namespace shardsim::study {
namespace {

double mean_of(const std::vector<double>& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(lengths.size());
}

TEST_CASE("rare failures give Young's interval and the first-order goodput") {
  for (const double mtbf : {11'160.0, 1e5, 1e6}) {
    const WholeRun run{.steps = 1e7, .step = 2, .save = 60, .restart = 600, .mtbf = mtbf};
    const double young = std::sqrt(2 * run.save * mtbf), interval = best_interval(run);
    CHECK(std::abs(interval / young - 1) < 0.04);
    const double goodput = (1 - (run.restart + young / 2) / mtbf) / (1 + run.save / young);
    CHECK(std::abs(2e7 / expected_seconds(run, interval) - goodput) < 0.01);
    for (const double other : {0.7 * interval, 1.4 * interval})
      CHECK(expected_seconds(run, interval) < expected_seconds(run, other));
  }
}

TEST_CASE("replayed failures have the mean of Daly's formula, however frequent") {
  for (const double mtbf : {900.0, 11'160.0, 3e5}) {
    const WholeRun run{
        .steps = 3e4, .step = 10, .load = 30, .save = 60, .restart = 600, .mtbf = mtbf};
    const double interval = best_interval(run);
    const std::vector<double> lengths = replayed_seconds(run, interval, {1, 1});
    CHECK(std::abs(mean_of(lengths) / expected_seconds(run, interval) - 1) < 0.01);
    CHECK(lengths.front() < lengths.back());
    CHECK(lengths == replayed_seconds(run, interval, {1, 1}));
  }
}

TEST_CASE("without failures the replays have the range of the step") {
  const WholeRun run{.steps = 100, .step = 10};
  CHECK(expected_seconds(run, best_interval(run)) == 1000);
  const std::vector<double> lengths = replayed_seconds(run, best_interval(run), {0.8, 1.5});
  CHECK(std::abs(lengths[lengths.size() / 10] - 800) < 5);
  CHECK(std::abs(lengths[lengths.size() * 9 / 10] - 1500) < 10);
}

}  // namespace
}  // namespace shardsim::study
