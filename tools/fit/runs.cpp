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

/// What traces and benchmarks give is not among these: base.yaml holds it at the measured value.
Knobs whole_run_knobs(const std::vector<study::Experiment>& experiments) {
  Knobs knobs(experiments);
  // Most GPUs appear in one or two sources, so a loosely held clock would learn their quirks.
  knobs.add("sustained_clock", {.all = 0.1, .architecture = 0.05, .gpu = 0.03});
  for (const char* name : {"host_slowdown", "host_memory_efficiency"})
    knobs.add(name, {.architecture = 0.2});
  for (const char* name : {"sustained_fp8_ratio", "first_flash_ratio", "strided_efficiency",
                           "reduction_efficiency", "extension_efficiency", "core_stream_gb_s"})
    knobs.add(name, {.all = 0.2});
  for (const char* name : {"extension_launch_us", "host_op_us", "collective_launch_us",
                           "throttled_spread", "skew_us"}) {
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

/// The checks of the pooled `metrics`.
Checks pooled(const Checks& checks, const std::set<std::string>& metrics) {
  Checks found;
  for (const study::Check& check : checks) {
    if (!metrics.contains(check.metric) || !check.refusal.empty()) continue;
    found.emplace_back(check).metric = *metrics.begin();
  }
  return found;
}

/// By group. Naming the trainer narrows the errors of time, and not those of memory.
Value ranges_value(const Checks& checks) {
  const bool of_time = checks.front().metric == "step_time_s";
  std::map<std::string, Checks> groups;
  for (const study::Check& check : checks) {
    for (const std::string& name : check.peer_groups) {
      if (of_time || !name.ends_with("trainer")) groups[name].push_back(check);
    }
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

/// The share of measurements that lie within the ranges made from the other sources.
double coverage(const Checks& checks) {
  std::map<std::string, Checks> sources;
  for (const study::Check& check : checks) sources[check.family].push_back(check);
  double within = 0, total = 0;
  for (const auto& [source, own] : sources) {
    Checks others = checks;
    std::erase_if(others,
                  [name = source](const study::Check& check) { return check.family == name; });
    const Value ranges = ranges_value(others);
    for (const study::Check& check : own) {
      const Value& range = ranges.at(*std::ranges::find_if(
          check.peer_groups, [&](const std::string& name) { return ranges.find(name); }));
      const double ratio = 1 / (1 + check.error), weight = study::family_weight(own.size());
      total += weight;
      if (ratio >= range.at("low").as_real(0, 1) && ratio <= range.at("high").as_real(1, 100))
        within += weight;
    }
  }
  return within / total;
}

/// The figures that docs/accuracy.md opens with, in percent.
Value headline(Checks times) {
  const auto percent = [](double share) { return Value::real(std::round(1000 * share) / 10); };
  const study::Score all = study::scores(times).front();
  const double covered = coverage(times);
  std::erase_if(times,
                [](const study::Check& check) { return check.peer_groups.front() != "offload"; });
  return Value::map({{"median", percent(all.median)},
                     {"p90", percent(all.p90)},
                     {"offload_median", percent(study::scores(times).front().median)},
                     {"coverage", percent(covered)}});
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
  const Checks times = pooled(checks, {"step_time_s"});
  write_constants(
      folder, "residuals",
      "# The 10th and 90th percentiles of measured / predicted in scenarios/cases/measured, each "
      "source "
      "predicted\n"
      "# by a fit without it. `device` pools reserved and device memory.\n",
      Value::map(
          {{"version", Value::integer(1)},
           {"step_time_left_out", headline(times)},
           {"step_time", ranges_value(times)},
           {"allocated", ranges_value(pooled(checks, {"peak_allocated_gib"}))},
           {"device", ranges_value(pooled(checks, {"peak_device_gib", "peak_reserved_gib"}))},
           {"host", ranges_value(pooled(checks, {"host_peak_gib"}))}}));
}

}  // namespace shardsim::fit
