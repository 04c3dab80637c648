// Fits constants of the cost model to experiments, by writing them into a document and simulating.
#pragma once

#include <functional>

#include "sim/cost/least_squares.hpp"
#include "sim/study/calibrate/experiment.hpp"

namespace shardsim::study {

/// A constant in one scope.
struct Knob {
  /// Its mapping in the document: "all", "architectures.hopper", "gpus.L4-24GB" or "networks.efa"
  /// in a constants file, and "constants" in a topology.
  std::string scope;
  std::string name;
  cost::Unknown unknown;
};

/// A knob that starts at `start`, within the constant's bounds.
Knob knob_for(std::string scope, std::string name, double start, double spread, int parent = -1);

/// The scopes whose constants reach the experiment's first node.
std::vector<std::string> scopes_of(const Experiment& experiment, const Library& library);

class Fit {
 public:
  /// The log errors of an experiment under the constants in a document.
  using Trial = std::function<std::vector<double>(const Experiment&, const Value& document)>;

  /// The arguments by reference must outlive it. It uses every core.
  Fit(const std::vector<Experiment>& experiments, std::vector<Knob> knobs, Value document,
      Trial trial, const Library& library);

  /// Its errors are those of every timing of every experiment, in order. It refers to this object.
  [[nodiscard]] cost::LeastSquares problem() const;
  /// The document with the knobs at `values`, rounded to `digits` significant digits.
  [[nodiscard]] Value document(const std::vector<double>& values, int digits = 4) const;
  [[nodiscard]] const std::vector<Knob>& knobs() const { return knobs_; }

 private:
  /// Whether the knob is in scope, and not overridden by a more specific one.
  [[nodiscard]] bool reaches(int knob, std::size_t experiment) const;
  void evaluate(const std::vector<double>& values, int changed, std::vector<double>& errors) const;

  const std::vector<Experiment>& experiments_;
  std::vector<Knob> knobs_;
  Value document_;
  Trial trial_;
  std::vector<std::vector<std::string>> scopes_;  ///< Of each experiment.
  std::vector<std::size_t> first_errors_;
};

}  // namespace shardsim::study
