// Fits the few constants that no micro-benchmark gives to the step times of whole runs, measures
// the error on sources that the fit has not seen, and tabulates the residuals behind the ranges.
#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "sim/import/rules.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/study/calibrate/measurements.hpp"
#include "tools/fit/fits.hpp"

namespace shardsim::fit {
namespace {

using Checks = std::vector<study::Check>;

/// A group has its own range if it has this many measurements, from this many sources.
constexpr std::size_t least_checks = 20, least_sources = 5;

/// Rows of one source repeat each other, so an even sample of them informs the fit as well. Long
/// pipelines would take most of its time; they are only scored.
std::vector<study::Case> sample(const std::vector<study::Case>& cases) {
  constexpr std::size_t most = 24;
  constexpr Count most_passes = 128;
  std::map<std::string, std::vector<study::Case>> sources;
  for (const study::Case& reference : cases) {
    const Scenario scenario =
        importers::read_scenario(reference.scenario, input::standard_library());
    if (reference.measured.find("step_time_s") &&
        scenario.strategy.pp * scenario.workload.grad_accum <= most_passes) {
      sources[reference.family].push_back(reference);
    }
  }
  std::vector<study::Case> chosen;
  for (const auto& [source, own] : sources) {
    const std::size_t count = std::min(most, own.size());
    for (std::size_t i = 0; i < count; ++i)
      chosen.push_back(own[(2 * i + 1) * own.size() / (2 * count)]);
  }
  return chosen;
}

Knobs whole_run_knobs(const std::vector<study::Experiment>& experiments) {
  Knobs knobs(experiments);
  // Most GPUs appear in one or two sources, so a loosely held clock would learn their quirks.
  knobs.add("sustained_clock", {.all = 0.1, .architecture = 0.05, .gpu = 0.03});
  for (const char* name : {"host_slowdown", "host_memory_efficiency"})
    knobs.add(name, {.architecture = 0.2});
  for (const char* name : {"sustained_fp8_ratio", "pointwise_efficiency", "strided_efficiency",
                           "reduction_efficiency", "extension_efficiency", "core_stream_gb_s"})
    knobs.add(name, {.all = 0.2});
  for (const char* name :
       {"python_launch_us", "autograd_launch_us", "extension_launch_us", "host_op_us",
        "overlap_drag", "overlap_floor", "collective_launch_us", "gpu_spread"}) {
    knobs.add(name, {.all = 0.6});
  }
  return knobs;
}

/// Refits without each source, on the model made linear at the full fit, and then simulates that
/// source's cases under those constants.
Checks left_out_checks(const std::vector<study::Case>& cases,
                       const std::vector<study::Experiment>& experiments, const study::Fit& fit,
                       const std::vector<double>& values) {
  const cost::Linearization model = fit.problem().linearize(values);
  std::map<std::string, std::vector<study::Case>> sources;
  for (const study::Case& reference : cases) sources[reference.family].push_back(reference);
  Checks checks;
  for (const auto& [source, own] : sources) {
    cost::LeastSquares problem = fit.problem();
    for (std::size_t i = 0; i < experiments.size(); ++i) {
      if (experiments[i].source == source) problem.weights[i] = 0;
    }
    const Checks found = check_cases(own, Overlay("runs", fit.document(problem.step(model))));
    checks.insert(checks.end(), found.begin(), found.end());
  }
  return checks;
}

/// A range always holds the prediction itself.
Value range_value(const Checks& checks) {
  std::vector<study::Weighted> ratios = weighted_errors(checks, checks.front().metric);
  for (study::Weighted& ratio : ratios) ratio.value = 1 / (1 + ratio.value);
  return Value::map(
      {{"low", Value::real(std::min(1.0, std::floor(100 * quantile(ratios, 0.1)) / 100))},
       {"high", Value::real(std::max(1.0, std::ceil(100 * quantile(ratios, 0.9)) / 100))},
       {"measurements", Value::integer(static_cast<Count>(checks.size()))}});
}

/// The ranges of the pooled `metrics`, by group.
Value ranges_value(const Checks& checks, const std::set<std::string>& metrics) {
  std::map<std::string, Checks> groups;
  for (study::Check check : checks) {
    if (!metrics.contains(check.metric) || !check.refusal.empty()) continue;
    check.metric = *metrics.begin();
    groups["all"].push_back(check);
    groups[check.peer_group].push_back(check);
  }
  Value::Map ranges;
  for (const auto& [name, own] : groups) {
    std::set<std::string> sources;
    for (const study::Check& check : own) sources.insert(check.family);
    if (name == "all" || (own.size() >= least_checks && sources.size() >= least_sources))
      ranges.emplace_back(name, range_value(own));
  }
  return Value::map(std::move(ranges));
}

}  // namespace

void fit_runs(const std::vector<std::string>& case_files, const std::string& folder) {
  const std::vector<study::Case> cases = study::read_cases(case_files, input::standard_library());
  const std::vector<study::Experiment> experiments =
      step_experiments(sample(cases), input::standard_library());
  const study::Fit fit = whole_run_knobs(experiments).fit("runs");
  const std::vector<double> values = fit.problem().solve(2);
  write_constants(
      folder, "runs",
      "# Constants fitted to the step times in scenarios/cases/measured. base.yaml defines them.\n",
      fit.document(values, 3));

  const Checks checks = left_out_checks(cases, experiments, fit, values);
  write_constants(
      folder, "residuals",
      "# The 10th and 90th percentiles of measured / predicted in scenarios/cases/measured, each "
      "source "
      "predicted\n"
      "# by a fit without it. `device` pools reserved and device memory.\n",
      Value::map({{"version", Value::integer(1)},
                  {"step_time", ranges_value(checks, {"step_time_s"})},
                  {"allocated", ranges_value(checks, {"peak_allocated_gib"})},
                  {"device", ranges_value(checks, {"peak_device_gib", "peak_reserved_gib"})}}));
  const study::Score step = study::scores(checks).front();
  fmt::print("{} with each source left out in turn: median {:.1f}%, p90 {:.1f}% of {} runs\n",
             step.metric, 100 * step.median, 100 * step.p90, step.count);
}

}  // namespace shardsim::fit
