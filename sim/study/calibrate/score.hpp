// Scores the simulator against reference cases. The figures are those of tools/accuracy/score.py.
#pragma once

#include <optional>

#include "sim/study/calibrate/case.hpp"
#include "sim/study/calibrate/experiment.hpp"

namespace shardsim::study {

/// One measured figure against its prediction.
struct Check {
  std::string id, family, framework, metric;
  std::vector<std::string> peer_groups;  ///< As `analysis::peer_groups` names them.
  Value fit_probability;
  /// predicted / measured - 1. For a verdict, 0 when right and 1 when wrong; 1 for a refusal.
  double error = 1;
  Value predicted, measured;
  std::string refusal;  ///< Why the case did not run; empty if it did.
};

/// Puts each case on the cluster of `scenario`. As in a calibration, a case keeps only its counts
/// of nodes and GPUs. Throws InputError.
void move_to_cluster(std::vector<Case>& cases, const Value& scenario, const Library& library);

/// Throws InputError if `measured` is malformed. A scenario that is refused fails its checks.
std::vector<Check> check_case(const Case& reference, const Library& library);
/// The same for many, on every core.
std::vector<Check> check_cases(const std::vector<Case>& cases, const Library& library);

struct Score {
  std::string metric;
  int count = 0;
  std::optional<double> right;  ///< For a verdict, the share; the quantiles are then unused.
  double median = 0, p90 = 0, max = 0;
};

/// A family weighs at most as much as ten runs, so that no single table decides a total.
double family_weight(std::size_t family_size);

/// The signed errors of one metric, weighted by family.
std::vector<Weighted> weighted_errors(const std::vector<Check>& checks, std::string_view metric);

/// One for each metric that occurs.
std::vector<Score> scores(const std::vector<Check>& checks);

/// Each case's step time as an experiment, weighted by family.
std::vector<Experiment> step_experiments(const std::vector<Case>& cases, const Library& library);

}  // namespace shardsim::study
