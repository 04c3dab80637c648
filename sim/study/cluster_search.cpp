// Best-first branch and bound. Every candidate has a lower bound on its step time. The one with the
// lowest is looked at more closely, which raises its bound or rules it out, until the lowest is a
// step that was simulated whole.
#include "sim/study/cluster_search.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "sim/study/evaluate.hpp"
#include "sim/topology/layout.hpp"

namespace shardsim::study {
namespace {

/// The fill and drain of an uneven pipeline may pass through its shorter stages.
constexpr double least_bubble_share = 0.9;
/// A shortened step is simulated first where the whole one has this many times its micro-batches.
constexpr Count worth_shortening = 3;

/// The same but for offload, which only ever makes a job slower.
auto without_offload(const Candidate& candidate) {
  Distribution d = candidate.distribution;
  d.optimizer = d.params = Tier::none;
  return std::tuple(d, candidate.checkpointing.to_string(), candidate.micro_batch);
}

}  // namespace

struct MachineSearch::Lead {
  double seconds = 0;  ///< The bound, and in the end the step time.
  std::size_t order = 0;
  Candidate candidate;
  double each = 0;        ///< What a micro-batch adds at the least.
  Count simulated = 0;    ///< Micro-batches in the longest step that was simulated,
  double short_step = 0;  ///< and its time.
  std::optional<analysis::Summary> summary;  ///< Of the whole step.
};

std::optional<PassCost> MachineSearch::pass_of(const Candidate& candidate) {
  const Distribution& d = candidate.distribution;
  const PassKey key{
      d.framework, d.tp, d.cp, d.ep, candidate.micro_batch, candidate.checkpointing.to_string()};
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = passes_.find(key); known != passes_.end()) return known->second;
  }
  Candidate alone = candidate;
  alone.distribution.pp = alone.distribution.virtual_stages = 1;
  alone.grad_accum = 1;
  alone.distribution.optimizer = alone.distribution.params = Tier::none;
  std::optional<PassCost> pass;
  try {
    pass = pass_cost(space_.prepare(machine_, std::lcm(d.tp * d.cp, d.ep), alone));
  } catch (const InputError&) {
    pass.reset();
  }
  const std::scoped_lock lock(mutex_);
  return passes_[key] = pass;
}

/// Unset for a candidate whose state and activations alone exceed the memory.
std::optional<MachineSearch::Lead> MachineSearch::bound(const analysis::Setup& bare,
                                                        const Candidate& candidate) {
  const Distribution& d = candidate.distribution;
  if (!has_room(bare, d)) return std::nullopt;
  const std::optional<PassCost> pass = pass_of(candidate);
  if (!pass) return Lead{.candidate = candidate};

  // The first stage holds a micro-batch for every stage, and at most a layer fewer than the others.
  const int layers = std::max(bare.model.facts().layers, 1);
  const Count held = std::min<Count>(d.pp, candidate.grad_accum) * (layers / d.pp - 1);
  const Bytes activations = d.pp == 1 ? pass->peak : pass->saved_in_layers / layers * held;
  const StateBytes state = state_bytes(bare, d);
  const bool gradients_wait = candidate.grad_accum > d.pp || d.framework == Framework::megatron;
  if (state.resting + (gradients_wait ? state.gradients : 0) + static_cast<double>(activations) >
      static_cast<double>(bare.cluster.layout().type(0).gpu.memory)) {
    return std::nullopt;
  }
  const double each = pass->seconds / d.pp;
  const double bubble = least_bubble_share * (d.pp - 1) / d.virtual_stages;
  return Lead{.seconds = each * (static_cast<double>(candidate.grad_accum) + bubble),
              .candidate = candidate,
              .each = each};
}

/// Unset unless the candidate fits as surely as the request asks.
std::optional<analysis::Summary> MachineSearch::simulate(int world_size, const Candidate& candidate,
                                                         ClusterResult& result) const {
  try {
    analysis::Summary summary =
        analysis::summarize(analysis::simulate(space_.prepare(machine_, world_size, candidate)));
    ++result.simulations;
    const bool too_close = summary.verdict == analysis::Verdict::marginal && !request_.marginal;
    result.saw_marginal |= too_close;
    if (summary.fits() && !too_close) return summary;
  } catch (const InputError& error) {
    if (result.refusal.empty()) result.refusal = error.what();
  } catch (const std::logic_error& defect) {
    result.defects.push_back(skipped_for(
        defect, fmt::format("{} on {} GPUs of {}", candidate.words(), world_size, machine_.name)));
  }
  return std::nullopt;
}

/// Simulates a step with enough micro-batches to fill the pipeline, then one with twice as many,
/// which shows what each adds, and then the whole one. False once the candidate is ruled out.
bool MachineSearch::refine(int world_size, Lead& lead, ClusterResult& result) const {
  const Count whole = lead.candidate.grad_accum;
  const Count shortest = std::max(2, lead.candidate.distribution.pp);
  Candidate trial = lead.candidate;
  trial.grad_accum = lead.simulated + shortest;
  if (request_.exhaustive || lead.simulated > shortest ||
      trial.grad_accum * worth_shortening > whole) {
    trial.grad_accum = whole;
  }
  std::optional<analysis::Summary> summary = simulate(world_size, trial, result);
  if (!summary) return false;
  const double step = summary->step_time_s;
  if (lead.simulated > 0) lead.each = (step - lead.short_step) / static_cast<double>(shortest);
  lead.seconds = step + lead.each * static_cast<double>(whole - trial.grad_accum);
  lead.simulated = trial.grad_accum;
  lead.short_step = step;
  if (trial.grad_accum == whole) lead.summary = std::move(summary);
  return true;
}

ClusterResult MachineSearch::search(int world_size) {
  const analysis::Setup bare = space_.bare(machine_, world_size);
  const std::vector<Candidate> candidates = space_.candidates(bare);
  ClusterResult result{.candidates = std::ssize(candidates)};

  std::vector<Lead> leads;
  bool has_memory = true;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& candidate = candidates[i];
    // Larger micro-batches hold more, except where there are too few to fill the pipeline.
    const bool grows = i > 0 && candidate.micro_batch > candidates[i - 1].micro_batch &&
                       candidate.distribution == candidates[i - 1].distribution &&
                       candidate.checkpointing == candidates[i - 1].checkpointing &&
                       candidate.grad_accum > candidate.distribution.pp;
    if (grows && !has_memory) continue;
    std::optional<Lead> lead =
        request_.exhaustive ? Lead{.candidate = candidate} : bound(bare, candidate);
    has_memory = lead.has_value();
    if (!lead) continue;
    lead->order = i;
    leads.push_back(*std::move(lead));
  }

  const auto later = [](const Lead& a, const Lead& b) {
    return std::pair(a.seconds, a.order) > std::pair(b.seconds, b.order);
  };
  std::make_heap(leads.begin(), leads.end(), later);
  std::set<decltype(without_offload({}))> fit_resident;
  while (!leads.empty() && !leads.front().summary) {
    std::pop_heap(leads.begin(), leads.end(), later);
    Lead& lead = leads.back();
    const bool offloads = lead.candidate.distribution.tier() != Tier::none;
    const bool needless = offloads && fit_resident.contains(without_offload(lead.candidate));
    if (needless || !refine(world_size, lead, result)) {
      leads.pop_back();
      continue;
    }
    if (!offloads && !request_.exhaustive) fit_resident.insert(without_offload(lead.candidate));
    std::push_heap(leads.begin(), leads.end(), later);
  }
  if (result.simulations > 0) result.refusal.clear();
  if (leads.empty()) return result;
  result.best = leads.front().candidate;
  result.summary = *leads.front().summary;
  return result;
}

}  // namespace shardsim::study
