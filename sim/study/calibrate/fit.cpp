#include "sim/study/calibrate/fit.hpp"

#include <algorithm>

#include <tbb/parallel_for.h>

#include "sim/base/quantity.hpp"
#include "sim/topology/cluster.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {

Knob knob_for(std::string scope, std::string name, double start, double spread, int parent) {
  const topology::ConstantField& field = topology::constant_field(name);
  ensure(start > 0, "a fitted constant is positive");
  return {std::move(scope),
          std::move(name),
          {start, std::max(field.min, start * 1e-3), field.max, spread, parent}};
}

std::vector<std::string> scopes_of(const Experiment& experiment, const Library& library) {
  const topology::Cluster cluster(experiment.scenario, library);
  const topology::Gpu& gpu = cluster.placement().type(0).gpu;
  std::vector<std::string> scopes{"all", "constants", "architectures." + gpu.architecture,
                                  "gpus." + gpu.name};
  if (!gpu.base.empty()) scopes.push_back("gpus." + gpu.base);
  const topology::Fabric& network = cluster.placement().machine().network;
  if (cluster.nodes() > network.nvlink_domain)
    scopes.push_back(fmt::format("networks.{}", name_of(network.kind)));
  return scopes;
}

Fit::Fit(const std::vector<Experiment>& experiments, std::vector<Knob> knobs, Value document,
         Trial trial, const Library& library)
    : experiments_(experiments),
      knobs_(std::move(knobs)),
      document_(std::move(document)),
      trial_(std::move(trial)) {
  std::size_t errors = 0;
  for (const Experiment& experiment : experiments) {
    scopes_.push_back(scopes_of(experiment, library));
    first_errors_.push_back(errors);
    errors += experiment.timings.size();
  }
}

cost::LeastSquares Fit::problem() const {
  cost::LeastSquares problem;
  for (const Knob& knob : knobs_) problem.unknowns.push_back(knob.unknown);
  for (const Experiment& experiment : experiments_) {
    for (const Timing& timing : experiment.timings) problem.weights.push_back(timing.weight);
  }
  problem.evaluate = [this](const auto& values, int changed, auto& errors) {
    evaluate(values, changed, errors);
  };
  return problem;
}

Value Fit::document(const std::vector<double>& values, int digits) const {
  Value result = document_;
  for (std::size_t i = 0; i < knobs_.size(); ++i) {
    const double rounded = parse_real(fmt::format("{:.{}g}", values[i], digits)).value();
    result = result.with(knobs_[i].scope + "." + knobs_[i].name, Value::real(rounded));
  }
  return result;
}

bool Fit::reaches(int knob, std::size_t experiment) const {
  const std::vector<std::string>& scopes = scopes_[experiment];
  const auto in_scope = [&](const Knob& other) {
    return std::find(scopes.begin(), scopes.end(), other.scope) != scopes.end();
  };
  const auto hides = [&](const Knob& other) {
    return other.unknown.parent == knob && in_scope(other);
  };
  return in_scope(knobs_[knob]) && std::none_of(knobs_.begin(), knobs_.end(), hides);
}

void Fit::evaluate(const std::vector<double>& values, int changed,
                   std::vector<double>& errors) const {
  const Value trial_document = document(values, 9);
  tbb::parallel_for(std::size_t{0}, experiments_.size(), [&](std::size_t i) {
    if (changed >= 0 && !reaches(changed, i)) return;
    const std::vector<double> own = trial_(experiments_[i], trial_document);
    std::copy(own.begin(), own.end(),
              errors.begin() + static_cast<std::ptrdiff_t>(first_errors_[i]));
  });
}

}  // namespace shardsim::study
