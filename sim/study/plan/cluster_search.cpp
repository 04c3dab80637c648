// Best-first branch and bound. Every candidate has a lower bound on its step time. The one with the
// lowest is looked at more closely, which raises its bound or rules it out, until the lowest is a
// step whose time is known.
#include "sim/study/plan/cluster_search.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "sim/study/advise/trials.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/plan/extrapolate.hpp"
#include "sim/study/state_bytes.hpp"
#include "sim/topology/placement.hpp"

namespace shardsim::study {
namespace {

/// The fill and drain of an uneven pipeline may pass through its shorter stages.
constexpr double least_bubble_share = 0.9;
/// A shortened step is simulated first where the whole one has this many times its micro-batches.
constexpr Count worth_shortening = 3;

/// A step that takes more work than this to simulate is extrapolated from two shorter ones.
constexpr Count most_step_work = 6000;
// The best candidate comes early; most of the work only shows that it is the best. These limits
// hold for the candidates with a pipeline, and again for those without.
constexpr Count most_work_after_a_fit = 6000;
/// Beyond this only the candidates that take least memory are tried, until one fits.
constexpr Count most_work = 16'000;

/// Of the marginal candidates that were passed over, so many are timed, to tell of one whose step
/// is at most this share of the best.
constexpr std::size_t most_marginal_timed = 3;
constexpr double clearly_faster = 0.9;

Count work_with(analysis::Setup bare, Count micro_batches) {
  bare.scenario.workload.grad_accum = micro_batches;
  return work_of(bare);
}

/// 0 for none and 2 for every layer; the kinds between cannot be compared.
int recomputed(const Candidate& candidate) {
  const Value& kind = candidate.checkpointing;
  return kind == Value::text("none") ? 0 : kind == Value::text("full") ? 2 : 1;
}

/// Whether `heavy` is `light` with more checkpointing or offload, which only ever cost time.
bool only_adds_to(const Candidate& heavy, const Candidate& light) {
  ParallelLayout resident = heavy.layout;
  resident.optimizer = resident.params = Tier::none;
  return (light.layout == heavy.layout || light.layout == resident) &&
         light.micro_batch == heavy.micro_batch &&
         (light.checkpointing == heavy.checkpointing || recomputed(light) < recomputed(heavy));
}

/// Whether `deep` is `shallow` cut into more stages, so that a micro-batch takes no less GPU time.
bool only_deepens(const Candidate& deep, const Candidate& shallow) {
  ParallelLayout d = deep.layout;
  const ParallelLayout& s = shallow.layout;
  const bool deeper = d.pp >= s.pp && d.virtual_stages >= s.virtual_stages;
  d.pp = s.pp;
  d.virtual_stages = s.virtual_stages;
  return deeper && d == s && deep.micro_batch == shallow.micro_batch &&
         deep.checkpointing == shallow.checkpointing;
}

}  // namespace

struct MachineSearch::Lead {
  Candidate candidate;
  std::size_t order = 0;
  double each = 0;                                   ///< What a micro-batch adds at the least.
  double seconds = 0;                                ///< The bound, and in the end the step time.
  int simulations = 0;                               ///< Of ever longer steps, the last with
  Count simulated = 0;                               ///< so many micro-batches and
  std::shared_ptr<const analysis::Summary> summary;  ///< this result.
  bool extrapolated = false;
  bool too_close = false;  ///< Its last simulation was marginal, which the request does not accept.

  /// For the global batch that was asked for.
  [[nodiscard]] double weighted() const { return seconds * candidate.step_weight; }
  [[nodiscard]] bool is_final() const { return extrapolated || simulated == candidate.grad_accum; }

  /// Whether this raises the bound.
  bool raise_each(double least) {
    if (least <= each || simulations > 1 || is_final()) return false;
    each = least;
    estimate();
    return true;
  }

  void estimate() {
    const ParallelLayout& d = candidate.layout;
    const double bubble = least_bubble_share * (d.pp - 1) / d.virtual_stages;
    seconds = each * static_cast<double>(candidate.grad_accum - simulated) +
              (summary ? summary->step_time_s : each * bubble);
  }
};

std::optional<PassCost> MachineSearch::pass_of(const Candidate& candidate) {
  const ParallelLayout& d = candidate.layout;
  const PassKey key{
      d.framework, d.tp, d.cp, d.ep, candidate.micro_batch, candidate.checkpointing.to_string()};
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = passes_.find(key); known != passes_.end()) return known->second;
  }
  Candidate alone = candidate;
  alone.layout.pp = alone.layout.virtual_stages = 1;
  alone.grad_accum = 1;
  alone.layout.optimizer = alone.layout.params = Tier::none;
  std::optional<PassCost> pass;
  try {
    pass = pass_cost(space_.prepare(machine_, std::lcm(d.tp * d.cp, d.ep), alone));
  } catch (const InputError&) {
    pass.reset();
  }
  const std::scoped_lock lock(mutex_);
  return passes_[key] = pass;
}

/// Unset for a candidate whose state and activations alone exceed `room`.
std::optional<MachineSearch::Lead> MachineSearch::bound(const analysis::Setup& bare,
                                                        const Candidate& candidate, double room) {
  const ParallelLayout& d = candidate.layout;
  if (!has_room(bare, d)) return std::nullopt;
  const std::optional<PassCost> pass = pass_of(candidate);
  if (!pass) return Lead{.candidate = candidate};

  // Before its first backward, the first rank runs p micro-batches through its stage under 1F1B,
  // and (v + 1) p - 1 through one of its v stages when interleaved.
  const int layers = std::max(bare.model.facts().layers, 1), v = d.virtual_stages;
  const Count passes = std::min<Count>(v > 1 ? (v + 1) * d.pp - 1 : d.pp, candidate.grad_accum * v);
  const Bytes activations =
      d.pp == 1 ? pass->peak : pass->saved_in_layers / layers * (layers / (d.pp * v)) * passes;
  const StateBytes state = state_bytes(bare, d);
  const bool gradients_wait = candidate.grad_accum > d.pp || traits_of(d).permanent_gradients;
  if (state.resting + state.gathered + (gradients_wait ? state.gradients : 0) +
          static_cast<double>(activations) >
      room) {
    return std::nullopt;
  }
  Lead lead{.candidate = candidate};
  lead.raise_each(pass->seconds / d.pp);
  return lead;
}

/// Unset unless the candidate fits.
std::optional<analysis::Summary> MachineSearch::simulate(int world_size, const Candidate& candidate,
                                                         ClusterResult& result) const {
  try {
    analysis::Summary summary =
        analysis::summarize(space_.simulate(machine_, world_size, candidate));
    ++result.simulations;
    if (summary.fits()) return summary;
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
bool MachineSearch::refine(const analysis::Setup& bare, Lead& lead, ClusterResult& result) const {
  const Count whole = lead.candidate.grad_accum;
  const Count shortest = std::max(2, lead.candidate.layout.pp);
  Candidate trial = lead.candidate;
  trial.grad_accum = lead.simulated + shortest;
  const bool is_long = work_with(bare, whole) > most_step_work;
  if (request_.exhaustive || lead.simulations == 2 ||
      trial.grad_accum * (is_long ? 1 : worth_shortening) > whole) {
    trial.grad_accum = whole;
  }
  std::optional<analysis::Summary> summary = simulate(bare.cluster.world_size(), trial, result);
  result.work += work_with(bare, trial.grad_accum);
  lead.too_close = summary && summary->verdict == analysis::Verdict::marginal && !request_.marginal;
  result.saw_marginal |= lead.too_close;
  if (!summary) return false;
  if (++lead.simulations == 2 && trial.grad_accum < whole) {
    lead.each = (summary->step_time_s - lead.summary->step_time_s) / static_cast<double>(shortest);
    lead.extrapolated = is_long;
  }
  lead.simulated = trial.grad_accum;
  if (lead.extrapolated) {
    summary =
        extrapolate(*lead.summary, *summary,
                    static_cast<double>(whole - lead.simulated) / static_cast<double>(shortest));
    lead.simulated = whole;
  }
  lead.summary = std::make_shared<const analysis::Summary>(*std::move(summary));
  lead.estimate();
  return !lead.too_close;
}

/// A second simulation shows what each micro-batch adds, and so turns a bound into a step time.
void MachineSearch::weigh_marginal(const analysis::Setup& bare, std::vector<Lead> leads,
                                   ClusterResult& result) const {
  std::stable_sort(leads.begin(), leads.end(),
                   [](const Lead& a, const Lead& b) { return a.weighted() < b.weighted(); });
  leads.resize(std::min(leads.size(), most_marginal_timed));
  double to_beat = clearly_faster * result.summary.step_time_s * result.best->step_weight;
  for (Lead& lead : leads) {
    if (lead.weighted() < to_beat && !lead.is_final() && lead.simulations < 2) {
      refine(bare, lead, result);
    }
    if (!lead.too_close || lead.weighted() >= to_beat) continue;
    result.faster_marginal = lead.candidate;
    to_beat = lead.weighted();
    result.marginal_seconds = to_beat / result.best->step_weight;
  }
}

std::vector<MachineSearch::Lead> MachineSearch::leads_of(const analysis::Setup& bare,
                                                         const std::vector<Candidate>& candidates) {
  std::vector<Lead> leads;
  bool has_memory = true;
  double room = 0;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Candidate& candidate = candidates[i];
    if (i == 0 || candidate.layout != candidates[i - 1].layout) {
      const double margin = request_.marginal ? 0 : space_.margin(bare, candidate.layout);
      room = (1 - margin) * static_cast<double>(bare.cluster.placement().type(0).gpu.memory);
    }
    // Larger micro-batches hold more, except where there are too few to fill the pipeline.
    const bool grows = i > 0 && candidate.micro_batch > candidates[i - 1].micro_batch &&
                       candidate.layout == candidates[i - 1].layout &&
                       candidate.checkpointing == candidates[i - 1].checkpointing &&
                       candidate.grad_accum > candidate.layout.pp;
    if (grows && !has_memory) continue;
    std::optional<Lead> lead =
        request_.exhaustive ? Lead{.candidate = candidate} : bound(bare, candidate, room);
    has_memory = lead.has_value();
    if (!lead) continue;
    lead->order = i;
    leads.push_back(*std::move(lead));
  }

  return leads;
}

/// What the search of one cluster has found out so far.
struct MachineSearch::Findings {
  /// The order of each distribution's candidate with most checkpointing and the least micro-batch.
  std::map<ParallelLayout, std::size_t> leanest;
  std::vector<Candidate> fitting;
  std::vector<Lead> measured;  ///< Even pipelines of which it is known what a micro-batch adds.
  /// Of the candidates without a pipeline, and of those with one.
  std::array<Count, 2> work_left{most_work, most_work};
};

/// Raises the lead's bound, from what is known or else by simulating. False once it is ruled out.
bool MachineSearch::advance(const analysis::Setup& bare, Lead& lead, Findings& known,
                            ClusterResult& result) const {
  const Candidate& candidate = lead.candidate;
  const ParallelLayout& d = candidate.layout;
  const auto is_lighter = [&](const Candidate& other) { return only_adds_to(candidate, other); };
  const bool is_new = lead.simulations == 0;
  if (is_new && std::any_of(known.fitting.begin(), known.fitting.end(), is_lighter)) return false;

  bool teaches =
      traits_of(d).own_model_code && bare.model.facts().layers % (d.pp * d.virtual_stages) == 0;
  for (const Lead& other : known.measured) {
    if (!only_deepens(candidate, other.candidate)) continue;
    if (lead.raise_each(other.each * other.candidate.layout.pp / d.pp)) return true;
    teaches = false;
  }
  Count& work_left = known.work_left[d.pp > 1 ? 1 : 0];
  const bool is_leanest = lead.order == known.leanest[d];
  if (is_new && work_left <= 0 && !(is_leanest && known.fitting.empty())) {
    result.cut_short = true;
    return false;
  }

  const Count work_before = result.work;
  bool fits = refine(bare, lead, result);
  // The first of its kind is measured at once, since that spares the deeper ones.
  if (fits && teaches && lead.simulations == 1 && !lead.is_final()) {
    fits = refine(bare, lead, result);
    if (fits && (lead.extrapolated || !lead.is_final())) known.measured.push_back(lead);
  }
  work_left -= result.work - work_before;
  if (fits && (d.pp == 1 || lead.simulations > 1 || lead.is_final())) {
    known.fitting.push_back(candidate);
    if (d.tier() == Tier::none) work_left = std::min(work_left, most_work_after_a_fit);
  }
  return fits;
}

ClusterResult MachineSearch::search(int world_size) {
  const analysis::Setup bare = space_.bare(machine_, world_size);
  const std::vector<Candidate> candidates = space_.candidates(bare);
  ClusterResult result{.candidates = std::ssize(candidates)};
  std::vector<Lead> leads = leads_of(bare, candidates), marginal;
  Findings known;
  for (const Lead& lead : leads) {
    const auto [entry, added] = known.leanest.try_emplace(lead.candidate.layout, lead.order);
    if (candidates[entry->second].checkpointing != lead.candidate.checkpointing)
      entry->second = lead.order;
  }

  const auto later = [](const Lead& a, const Lead& b) {
    return std::pair(a.weighted(), a.order) > std::pair(b.weighted(), b.order);
  };
  std::make_heap(leads.begin(), leads.end(), later);
  while (!leads.empty() && !leads.front().is_final()) {
    std::pop_heap(leads.begin(), leads.end(), later);
    Lead& lead = leads.back();
    if (request_.exhaustive ? refine(bare, lead, result) : advance(bare, lead, known, result)) {
      std::push_heap(leads.begin(), leads.end(), later);
    } else {
      if (lead.too_close) marginal.push_back(lead);
      leads.pop_back();
    }
  }
  if (result.simulations > 0) result.refusal.clear();
  if (leads.empty()) return result;
  result.best = leads.front().candidate;
  result.summary = *leads.front().summary;
  result.extrapolated = leads.front().extrapolated;
  weigh_marginal(bare, std::move(marginal), result);
  return result;
}

/// Makes the lead the best if it fits and is faster.
void MachineSearch::challenge(const analysis::Setup& bare, Lead lead, ClusterResult& result) const {
  const auto may_win = [&] {
    return !result.best || lead.weighted() < result.summary.step_time_s * result.best->step_weight;
  };
  while (may_win() && !lead.is_final()) {
    if (!refine(bare, lead, result)) return;
  }
  if (!may_win()) return;
  result.best = lead.candidate;
  result.summary = *lead.summary;
  result.extrapolated = lead.extrapolated;
}

void MachineSearch::improve(int world_size, const std::vector<Candidate>& seeds,
                            ClusterResult& result) {
  const analysis::Setup bare = space_.bare(machine_, world_size);
  if (result.cut_short) {
    std::vector<Candidate> candidates = space_.candidates(bare);
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const auto is_same = [&](const Candidate& other) {
        return other.layout == candidate.layout && other.checkpointing == candidate.checkpointing &&
               other.micro_batch == candidate.micro_batch;
      };
      return std::ranges::none_of(seeds, is_same) || (result.best && is_same(*result.best));
    });
    std::vector<Lead> leads = leads_of(bare, candidates);
    std::ranges::stable_sort(leads, {}, &Lead::weighted);
    for (Lead& lead : leads) challenge(bare, std::move(lead), result);
  }
  if (!result.best || result.best->loss != Loss::fused_linear) return;
  Lead with_logits{.candidate = *result.best};
  with_logits.candidate.loss = Loss::fused;
  challenge(bare, std::move(with_logits), result);
}

}  // namespace shardsim::study
