#include "sim/cost/least_squares.hpp"

#include <algorithm>
#include <cmath>

#include <Eigen/Cholesky>

namespace shardsim::cost {
namespace {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

/// Wide enough to see across the steps that a choice of tile or protocol leaves in the errors.
constexpr double probe = 0.05;
constexpr int reweightings = 20, attempts = 6;

Eigen::Map<const VectorXd> as_vector(const std::vector<double>& values) {
  return {values.data(), static_cast<Index>(values.size())};
}

/// log(value / start) of each unknown.
VectorXd offsets(const std::vector<Unknown>& unknowns, const std::vector<double>& values) {
  VectorXd result(values.size());
  for (Index i = 0; i < result.size(); ++i) result[i] = std::log(values[i] / unknowns[i].start);
  return result;
}

/// Its product with the offsets has one standard normal entry for each unknown.
MatrixXd prior_matrix(const std::vector<Unknown>& unknowns) {
  const auto count = static_cast<Index>(unknowns.size());
  MatrixXd prior = MatrixXd::Zero(count, count);
  for (Index i = 0; i < count; ++i) {
    prior(i, i) = 1 / unknowns[i].spread;
    if (unknowns[i].parent >= 0) prior(i, unknowns[i].parent) = -1 / unknowns[i].spread;
  }
  return prior;
}

double cost_of(const LeastSquares& problem, const std::vector<double>& values,
               const std::vector<double>& errors) {
  double cost = (prior_matrix(problem.unknowns) * offsets(problem.unknowns, values)).squaredNorm();
  for (std::size_t i = 0; i < errors.size(); ++i) {
    cost += problem.weights[i] * std::log1p(std::pow(errors[i] / problem.error_scale, 2));
  }
  return cost;
}

}  // namespace

Linearization LeastSquares::linearize(const std::vector<double>& values) const {
  Linearization model{values, std::vector<double>(weights.size()), {}};
  evaluate(values, -1, model.errors);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double delta = values[i] * std::exp(probe) > unknowns[i].max ? -probe : probe;
    std::vector<double> moved = values, slopes = model.errors;
    moved[i] *= std::exp(delta);
    evaluate(moved, static_cast<int>(i), slopes);
    for (std::size_t row = 0; row < slopes.size(); ++row)
      slopes[row] = (slopes[row] - model.errors[row]) / delta;
    model.slopes.push_back(std::move(slopes));
  }
  return model;
}

std::vector<double> LeastSquares::step(const Linearization& model, double damping) const {
  const auto count = static_cast<Index>(unknowns.size());
  MatrixXd slopes(static_cast<Index>(weights.size()), count);
  for (Index i = 0; i < count; ++i) slopes.col(i) = as_vector(model.slopes[i]);
  const MatrixXd prior = prior_matrix(unknowns), precision = prior.transpose() * prior;
  const VectorXd pull = precision * offsets(unknowns, model.values);

  // Iteratively reweighted least squares. An unknown that crosses a bound is then held at it.
  constexpr double held = 1e9;
  VectorXd move = VectorXd::Zero(count), stiffness = VectorXd::Constant(count, damping),
           target = move;
  std::vector<double> values = model.values;
  for (int pass = 0; pass < reweightings; ++pass) {
    const VectorXd errors = as_vector(model.errors) + slopes * move;
    const VectorXd trust =
        as_vector(weights).array() / (errors.array().square() + error_scale * error_scale);
    const MatrixXd weighted = trust.asDiagonal() * slopes;
    MatrixXd normal = weighted.transpose() * slopes + precision;
    normal.diagonal() += stiffness;
    const VectorXd gradient = weighted.transpose() * as_vector(model.errors);
    move = normal.llt().solve(stiffness.cwiseProduct(target) - gradient - pull);
    for (Index i = 0; i < count; ++i) {
      const double unbounded = model.values[i] * std::exp(move[i]);
      values[i] = std::clamp(unbounded, unknowns[i].min, unknowns[i].max);
      if (values[i] == unbounded) continue;
      stiffness[i] = held;
      target[i] = move[i] = std::log(values[i] / model.values[i]);
    }
  }
  return values;
}

std::vector<double> LeastSquares::solve(int iterations) const {
  std::vector<double> values;
  values.reserve(unknowns.size());
  for (const Unknown& unknown : unknowns) values.push_back(unknown.start);
  double damping = 1;
  for (int iteration = 0; iteration < iterations; ++iteration) {
    const Linearization model = linearize(values);
    const double before = cost_of(*this, values, model.errors);
    double after = before;
    for (int attempt = 0; attempt < attempts && after >= before; ++attempt) {
      const std::vector<double> trial = step(model, damping);
      std::vector<double> errors(weights.size());
      evaluate(trial, -1, errors);
      after = cost_of(*this, trial, errors);
      damping *= after < before ? 0.25 : 8;
      if (after < before) values = trial;
    }
    if (after > before * (1 - 1e-3)) break;
  }
  return values;
}

}  // namespace shardsim::cost
