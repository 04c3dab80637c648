// Fits one cluster's constants to measurements that were taken on it.
#pragma once

#include "sim/study/calibrate/experiment.hpp"

namespace shardsim::study {

struct Calibration {
  struct Change {
    std::string constant;
    double before = 0, after = 0;
  };
  /// The median of |predicted / measured - 1| over one kind of timing.
  struct Error {
    std::string kind;
    int count = 0;
    double before = 0, after = 0;
  };

  Value topology;               ///< The cluster as a topology document, with the fitted constants.
  std::vector<Change> changes;  ///< Of every constant that was free to move, whether it did or not.
  std::vector<Error> errors;
  std::vector<std::string> warnings;
};

/// Each experiment keeps the counts of nodes and GPUs in its own cluster, and otherwise runs on
/// `cluster`. A constant moves only as far as the measurements outweigh its built-in value.
/// Throws InputError.
Calibration calibrate(const Scenario& cluster, std::vector<Experiment> experiments,
                      const Library& library);

}  // namespace shardsim::study
