// The length of a whole run: loading, steps, checkpoints, and the work that failures undo.
//
//   const WholeRun run{.steps = 1e5, .step = 10, .save = 60, .restart = 600, .mtbf = 11'160};
//   const double interval = best_interval(run);              // About 19 minutes.
//   const double seconds = expected_seconds(run, interval);  // About 1e6 / 0.85.
#pragma once

#include <limits>
#include <vector>

#include "sim/analysis/simulate.hpp"

namespace shardsim::study {

/// Times are in seconds. A save blocks the job, and failures come as a Poisson process.
struct WholeRun {
  double steps = 0, step = 0;
  double load = 0, save = 0;
  double restart = 0;  ///< From a failure until the job steps again.
  double mtbf = std::numeric_limits<double>::infinity();  ///< Of the whole job.
};

/// Without `cluster.failures`, only the steps take time.
WholeRun whole_run(const analysis::Setup& setup, double steps, double step);

/// The seconds of work between checkpoints that finish soonest: whole steps, and at most all.
double best_interval(const WholeRun& run);

/// The mean length of the run. Infinite if it is unlikely ever to get from one save to the next.
double expected_seconds(const WholeRun& run, double interval);

/// The lengths of replayed runs, in rising order. Each has seeded failures of its own, and a step
/// time from a distribution of which `step_range` holds eight in ten.
std::vector<double> replayed_seconds(const WholeRun& run, double interval,
                                     const analysis::Range& step_range);

}  // namespace shardsim::study
