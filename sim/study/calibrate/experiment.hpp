// Measured times, and the model's predictions of them.
#pragma once

#include <variant>

#include "sim/base/library.hpp"
#include "sim/cost/costs.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::study {

/// Attention's two kernels, timed together.
struct BothPasses {
  Kernel forward, backward;
};
/// A transfer that has its links to itself.
struct LoneTransfer {
  cost::RankSet rank_set;
  Transfer transfer;
};
/// The host's time to issue one kernel.
struct Launch {
  Dispatch dispatch{};
};
/// A steady step of the experiment's scenario.
struct WholeStep {};

struct Timing {
  std::variant<Kernel, BothPasses, LoneTransfer, Launch, WholeStep> work;
  double seconds = 0;
  double weight = 1;  ///< In a fit.
  Where where;
  bool is_sustained = false;  ///< Taken in a running job, whose clocks have fallen already.
};

/// Timings that were taken on one cluster.
struct Experiment {
  std::string source;
  Scenario scenario;
  std::vector<Timing> timings;
};

/// log(predicted / measured) of each timing. Throws InputError.
std::vector<double> log_errors(const Experiment& experiment, const Library& library);

/// "matmul", "attention", "all_reduce", "launch", "step": the heading that its error goes under.
std::string kind_of(const Timing& timing);

struct Weighted {
  double value = 0, weight = 1;
};

/// The least value at or below which `share` of the weight lies. `values` must not be empty.
double quantile(std::vector<Weighted> values, double share);

}  // namespace shardsim::study
