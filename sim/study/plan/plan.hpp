// Which cluster to rent, with which settings. docs/studies.md describes the search.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/analysis/summary.hpp"
#include "sim/base/library.hpp"

namespace shardsim::study {

struct PlanRequest {
  double tokens = 0;     ///< To train on; samples, for a model that takes no tokens.
  Value::List machines;  ///< Presets, GPUs, paths or mappings. Empty: the scenario's cluster.
  Value prices;          ///< The contents of a price file. Null: costs are in GPU-hours.
  std::optional<double> deadline_hours, budget;
  int max_gpus = 512;
  std::vector<int> world_sizes;   ///< Instead of the usual sizes up to `max_gpus`.
  std::vector<std::string> keep;  ///< Searched keys that stay as the scenario has them.
  bool marginal = false;          ///< Accepts settings that fit by less than the model's error.
  bool exhaustive = false;        ///< Simulates every candidate: the pruned search's plain twin.
  /// The share by which a step may miss the global batch, where the replicas do not divide it.
  double batch_tolerance = 0.05;
  bool all = false;  ///< Keeps the clusters that would take far too long.
  int jobs = 0;      ///< Threads; 0 for every core.
};

/// From a mapping of the same names, with `deadline` in hours or as "36h", "14d" or "2w", and
/// `tokens` as a number or as "300B". The keys of `settings`, those of `--set`, are kept too.
/// Throws InputError.
PlanRequest read_plan_request(const Value& options, const Value::Map& settings = {});

/// The fastest settings that fit on one cluster.
struct Choice {
  std::string machine;
  std::string settings;  ///< In words: "FSDP2, full checkpointing, micro-batch 2 x 4".
  Value::Map set;        ///< What makes the given scenario this one.
  Value scenario;        ///< Complete, as `show` prints it.
  analysis::Summary summary;
  Count global_batch = 0;
  double hours = 0, cost = 0;
  analysis::Range range;  ///< Factors on both, between which eight runs in ten end.
  // With `cluster.failures`:
  std::optional<double> goodput, checkpoint_interval_s;
  std::optional<double> deadline_probability;  ///< With a deadline.
  bool extrapolated =
      false;              ///< Its step is too long to simulate, and follows from two shorter ones.
  bool frontier = false;  ///< No other choice is both faster and cheaper.
  bool smallest = false;  ///< The fewest GPUs of its machine that fit.
  bool in_limits = true;  ///< Meets the deadline and the budget.
};

struct Plan {
  PlanRequest request;
  Value scenario;  ///< As it was given.
  std::string model;
  Count global_batch = 0;
  bool takes_tokens = true;
  bool fuses = false;  ///< Some choice has kernels or a loss that the scenario left open.
  std::string currency;
  bool example_prices = false;
  std::vector<Choice> choices;  ///< By machine, then by world size.
  /// The fastest within a budget, otherwise the cheapest within the deadline, if any.
  std::optional<std::size_t> chosen;
  std::vector<std::string> warnings;
  Count candidates = 0, simulations = 0;
  Count left_out = 0;      ///< Clusters that fit, and would take far too long.
  bool cut_short = false;  ///< The search of some cluster stopped at its limit of work.
};

/// Told of clusters searched and clusters in all, by one thread at a time.
using Progress = std::function<void(std::size_t, std::size_t)>;

/// Throws InputError.
Plan plan(const Value& document, const PlanRequest& request, const Library& library,
          const Progress& progress = {});

/// What `plan --json` prints: each choice with its summary. docs/studies.md lists the keys.
Value to_value(const Plan& plan);

}  // namespace shardsim::study
