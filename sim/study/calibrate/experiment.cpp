#include "sim/study/calibrate/experiment.hpp"

#include <algorithm>
#include <cmath>

#include "sim/analysis/simulate.hpp"
#include "sim/analysis/summary.hpp"
#include "sim/cost/bind.hpp"
#include "sim/cost/kernels.hpp"
#include "sim/program/names.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

/// A benchmark is over before the clocks fall as they do in a long job.
cost::KernelModel benchmark_model(const topology::Placement& layout) {
  topology::Constants constants = layout.range(0).constants;
  constants.sustained_clock = constants.sustained_fp8_ratio = 1;
  return {layout.type(0).gpu, constants};
}

struct Predictor {
  const Scenario& scenario;
  const Library& library;
  topology::Cluster cluster{scenario, library};
  cost::KernelModel kernels = benchmark_model(cluster.placement());
  std::unique_ptr<cost::Costs> costs = cost::bind(cluster);

  double operator()(const Kernel& kernel) const { return kernels.seconds(kernel); }
  double operator()(const BothPasses& both) const {
    return kernels.seconds(both.forward) + kernels.seconds(both.backward);
  }
  double operator()(const LoneTransfer& lone) const {
    return cost::seconds_alone(*costs, lone.rank_set, lone.transfer);
  }
  double operator()(const Launch& launch) const {
    return to_seconds(kernels.time({.dispatch = launch.dispatch}).launch);
  }
  double operator()(const WholeStep& /*step*/) const {
    return analysis::summarize(analysis::simulate(analysis::prepare(scenario, library)))
        .step_time_s;
  }
};

}  // namespace

std::vector<double> log_errors(const Experiment& experiment, const Library& library) {
  const Predictor predictor{experiment.scenario, library};
  const topology::Placement& placement = predictor.cluster.placement();
  const cost::KernelModel in_a_job(placement.type(0).gpu, placement.range(0).constants);
  std::vector<double> errors;
  errors.reserve(experiment.timings.size());
  for (const Timing& timing : experiment.timings) {
    const auto* kernel = std::get_if<Kernel>(&timing.work);
    const double predicted = kernel && timing.is_sustained ? in_a_job.seconds(*kernel)
                                                           : std::visit(predictor, timing.work);
    errors.push_back(std::log(std::max(predicted, 1e-12) / timing.seconds));
  }
  return errors;
}

std::string kind_of(const Timing& timing) {
  if (const auto* kernel = std::get_if<Kernel>(&timing.work)) return name_of(kernel->kind);
  if (std::holds_alternative<BothPasses>(timing.work)) return "attention_both";
  if (const auto* lone = std::get_if<LoneTransfer>(&timing.work))
    return name_of(lone->transfer.kind);
  return std::holds_alternative<Launch>(timing.work) ? "launch" : "step";
}

double quantile(std::vector<Weighted> values, double share) {
  ensure(!values.empty(), "a quantile has values");
  std::sort(values.begin(), values.end(),
            [](const Weighted& a, const Weighted& b) { return a.value < b.value; });
  double left = 0;
  for (const Weighted& item : values) left += share * item.weight;
  for (const Weighted& item : values) {
    left -= item.weight;
    if (left <= 1e-9) return item.value;
  }
  return values.back().value;
}

}  // namespace shardsim::study
