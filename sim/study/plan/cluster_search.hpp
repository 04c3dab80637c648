// The fastest candidate that fits on one cluster.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "sim/study/plan/pass_cost.hpp"
#include "sim/study/plan/plan_space.hpp"

namespace shardsim::study {

struct ClusterResult {
  std::optional<Candidate> best;
  analysis::Summary summary;  ///< Of `best`.
  bool extrapolated = false;  ///< Its times are, from steps with fewer micro-batches.
  Count candidates = 0, simulations = 0, work = 0;
  bool cut_short = false;     ///< Candidates that might be faster were left at the limit of work.
  bool saw_marginal = false;  ///< A candidate was passed over for being marginal.
  /// One of those that is clearly faster than `best`, and its time for the same samples.
  std::optional<Candidate> faster_marginal;
  double marginal_seconds = 0;
  std::string refusal;  ///< Why the first that was refused was, if none was simulated.
  std::vector<std::string> defects;
};

/// Searches one machine's clusters, from any number of threads.
class MachineSearch {
 public:
  MachineSearch(const PlanSpace& space, const PlanSpace::Machine& machine,
                const PlanRequest& request)
      : space_(space), machine_(machine), request_(request) {}

  ClusterResult search(int world_size);
  /// Tries the settings of `seeds`, the best of other clusters, which a search that was cut short
  /// may have left. Then tries the best with a loss that stores its logits.
  void improve(int world_size, const std::vector<Candidate>& seeds, ClusterResult& result);

 private:
  struct Lead;
  struct Findings;
  using PassKey = std::tuple<const FrameworkSpec*, int, int, int, Count, std::string>;

  /// Unset for a candidate that is refused. The same on every cluster, and so kept.
  std::optional<PassCost> pass_of(const Candidate& candidate);
  std::optional<Lead> bound(const analysis::Setup& bare, const Candidate& candidate, double room);
  std::optional<analysis::Summary> simulate(int world_size, const Candidate& candidate,
                                            ClusterResult& result) const;
  std::vector<Lead> leads_of(const analysis::Setup& bare, const std::vector<Candidate>& candidates);
  bool refine(const analysis::Setup& bare, Lead& lead, ClusterResult& result) const;

  bool advance(const analysis::Setup& bare, Lead& lead, Findings& known,
               ClusterResult& result) const;
  void challenge(const analysis::Setup& bare, Lead lead, ClusterResult& result) const;
  void weigh_marginal(const analysis::Setup& bare, std::vector<Lead> leads,
                      ClusterResult& result) const;

  const PlanSpace& space_;
  const PlanSpace::Machine& machine_;
  const PlanRequest& request_;
  std::mutex mutex_;
  std::map<PassKey, std::optional<PassCost>> passes_;
};

}  // namespace shardsim::study
