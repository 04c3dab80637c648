// Robust nonlinear least squares for positive constants. It works on their logarithms and on the
// logarithms of predicted / measured, so that every error is relative.
#pragma once

#include <functional>
#include <vector>

namespace shardsim::cost {

struct Unknown {
  double start = 1, min = 0, max = 1e9;
  /// The prior: the standard deviation of log(value / start), less that of its parent if it has
  /// one.
  double spread = 1;
  int parent = -1;
};

/// The errors near `values`, to first order.
struct Linearization {
  std::vector<double> values, errors;
  std::vector<std::vector<double>> slopes;  ///< Of every error against the logarithm of each value.
};

struct LeastSquares {
  std::vector<Unknown> unknowns;
  std::vector<double> weights;  ///< One for each error.
  /// Errors far beyond this count for little (a Cauchy loss), so that outliers do not steer the
  /// fit.
  double error_scale = 0.1;
  /// Updates `errors` for `values`. If `changed` is not -1, they hold the errors of values that
  /// differ in that unknown alone, so those that cannot depend on it may be left.
  std::function<void(const std::vector<double>& values, int changed, std::vector<double>& errors)>
      evaluate;

  [[nodiscard]] Linearization linearize(const std::vector<double>& values) const;
  /// The best values if the errors were linear. `damping` holds them near those of `model`.
  [[nodiscard]] std::vector<double> step(const Linearization& model, double damping = 0) const;
  /// Levenberg-Marquardt from the starting values, with at most `iterations` linearizations.
  [[nodiscard]] std::vector<double> solve(int iterations) const;
};

}  // namespace shardsim::cost
