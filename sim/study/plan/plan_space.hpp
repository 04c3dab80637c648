// The clusters and the settings that a plan chooses among.
#pragma once

#include <string>
#include <vector>

#include "sim/study/layouts.hpp"
#include "sim/study/plan/plan.hpp"

namespace shardsim::study {

struct Candidate {
  ParallelLayout layout;
  Value checkpointing;  ///< As a scenario writes it; null for a job that does not train.
  Count micro_batch = 1, grad_accum = 1;
  std::optional<Kernels>
      kernels;  ///< These two are unset where they stay as the scenario has them.
  std::optional<Loss> loss;
  /// The global batch that was asked for over the candidate's own, to compare steps by.
  double step_weight = 1;

  [[nodiscard]] std::string words() const;
};

class PlanSpace {
 public:
  struct Machine {
    std::string name;                ///< Unique in the plan.
    std::vector<std::string> names;  ///< All that a price file may call it; last, its GPU.
    Value cluster;                   ///< As a scenario writes it.
    std::vector<int> world_sizes;
  };

  /// Throws InputError.
  PlanSpace(const Value& document, const PlanRequest& request, const Library& library);

  [[nodiscard]] const std::vector<Machine>& machines() const { return machines_; }
  [[nodiscard]] Count global_batch() const { return global_batch_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  /// The job with no strategy, one sample a rank, on that many of a machine's GPUs.
  [[nodiscard]] analysis::Setup bare(const Machine& machine, int world_size) const;
  /// The share of a GPU that a job so distributed must leave free not to be marginal.
  [[nodiscard]] double margin(analysis::Setup bare, const ParallelLayout& layout) const;
  /// For each distribution by rising checkpointing, and for each of those by rising micro-batch.
  [[nodiscard]] std::vector<Candidate> candidates(const analysis::Setup& bare) const;
  /// What makes the given scenario the candidate. Its global batch is the candidate's own.
  [[nodiscard]] Value::Map settings(const Machine& machine, int world_size,
                                    const Candidate& candidate) const;
  /// Throws InputError for a candidate that is refused.
  [[nodiscard]] analysis::Setup prepare(const Machine& machine, int world_size,
                                        const Candidate& candidate) const;
  /// Likewise.
  [[nodiscard]] analysis::Run simulate(const Machine& machine, int world_size,
                                       const Candidate& candidate) const;

 private:
  [[nodiscard]] bool keeps(std::string_view key) const;
  [[nodiscard]] bool is_open(std::string_view key) const;
  [[nodiscard]] Candidate fused(const analysis::Setup& bare, const ParallelLayout& layout) const;
  /// A replica's samples in a step; 0 where no number comes near enough to the global batch.
  [[nodiscard]] Count samples_of(const ParallelLayout& layout, int world_size) const;
  [[nodiscard]] bool agrees(const ParallelLayout& layout) const;
  [[nodiscard]] Value cluster_for(const Value& machine);
  void add_machine(const Value& written, const PlanRequest& request);
  [[nodiscard]] std::vector<int> world_sizes(const topology::Cluster& cluster,
                                             const PlanRequest& request) const;

  Value document_;
  const Library& library_;
  std::vector<std::string> keep_;
  Scenario given_;
  Value stated_;
  std::vector<Machine> machines_;
  Count global_batch_ = 0;
  double batch_tolerance_;
  mutable analysis::SharedWork shared_;
  std::vector<std::string> warnings_;
};

}  // namespace shardsim::study
