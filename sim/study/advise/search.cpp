// Trying every combination of twenty changes is out of reach. Instead a search adds all that
// relieves the failure, which shows in two or three simulations whether a distribution can fit at
// all, and then takes the changes back one at a time.
#include "sim/study/advise/search.hpp"

#include <algorithm>
#include <set>

#include "sim/frameworks/registry.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/advise/changes.hpp"
#include "sim/study/state_bytes.hpp"

namespace shardsim::study {
namespace {

using analysis::Verdict;

/// Of the distributions that can fit, so many of the fastest are trimmed, and the job's own.
constexpr std::size_t most_trimmed = 4;
/// A layout is tried first with pipelines deep enough for its state to take this share of a GPU.
constexpr double roomy_share = 0.6;

bool fits(const TrialPtr& trial) { return trial && trial->summary.fits(); }

bool is_as_safe(const TrialPtr& trial, const TrialPtr& other) {
  return fits(trial) && trial->summary.verdict <= other->summary.verdict;
}

bool is_faster(const TrialPtr& trial, const TrialPtr& other) {
  return seconds(trial) < (1 - least_gain) * seconds(other);
}

bool holds(const Changes& changes, std::string_view main_key) {
  return std::any_of(changes.begin(), changes.end(),
                     [main_key](const Change& change) { return change.main_key == main_key; });
}

/// `seed` with savers up to `slowdown` added until it fits with room to spare; failing that, the
/// safest on the way; null if none fits.
TrialPtr saturate(Trials& trials, const Changes& seed, Slowdown slowdown) {
  TrialPtr best;
  Slowdown allowed = std::min(slowdown, Slowdown::slower);
  std::set<std::string> tried;
  for (TrialPtr trial = trials.run(seed); trial;) {
    if (fits(trial) && !is_as_safe(best, trial)) best = trial;
    if (trial->summary.verdict == Verdict::fits) break;
    Changes changes = trial->changes;
    const std::size_t tried_before = tried.size();
    for (const Change& saver : memory_savers(trials.baseline(), *trial)) {
      if (saver.slowdown > allowed || holds(seed, saver.main_key)) continue;
      if (tried.insert(saver.words).second) changes = with(changes, saver);
    }
    if (tried.size() > tried_before) {
      trial = trials.run(changes);
    } else if (allowed < slowdown) {
      allowed = slowdown;
    } else {
      break;
    }
  }
  return best;
}

TrialPtr soften(Trials& trials, TrialPtr trial, const Change& change) {
  for (const Change& less : milder(trials.baseline(), *trial, change)) {
    const TrialPtr softer = trials.run(with(trial->changes, less));
    if (is_as_safe(softer, trial) && is_faster(softer, trial)) trial = softer;
  }
  return trial;
}

enum class Aim : std::uint8_t { speed, few_changes };

/// Takes back every change but the seed's that `trial` fits without. Taking the costly ones back
/// first leaves a fast job; taking them last leaves few changes, as each of them saves much.
TrialPtr trim(Trials& trials, TrialPtr trial, const Changes& seed, Aim aim) {
  Changes order(trial->changes.rbegin(), trial->changes.rend());
  std::stable_sort(order.begin(), order.end(), [aim](const Change& a, const Change& b) {
    return aim == Aim::speed ? a.slowdown > b.slowdown : a.slowdown < b.slowdown;
  });
  for (const Change& change : order) {
    if (holds(seed, change.main_key)) continue;
    if (const TrialPtr lighter = trials.run(without(trial->changes, change.main_key));
        is_as_safe(lighter, trial)) {
      trial = lighter;
    } else if (aim == Aim::speed) {
      trial = soften(trials, trial, change);
    }
  }
  return trial;
}

/// Doublings and halvings of the parallel sizes that lead from one layout to the other.
int steps_between(const ParallelLayout& a, const ParallelLayout& b) {
  int steps = (a.virtual_stages > 1) != (b.virtual_stages > 1) && a.pp == b.pp ? 1 : 0;
  for (const auto size :
       {&ParallelLayout::tp, &ParallelLayout::pp, &ParallelLayout::cp, &ParallelLayout::ep}) {
    const auto [low, high] = std::minmax(a.*size, b.*size);
    for (int reached = low; reached < high; reached *= 2) ++steps;
  }
  return steps;
}

/// The other distributions whose state alone would fit; those of the job's framework first. Of the
/// many layouts it keeps the neighbours of the job's own, and for each tensor-parallel size the
/// shallowest pipeline with the widest context and expert groups.
std::vector<ParallelLayout> alternatives(const BaselineJob& baseline, const Scenario& scenario) {
  const analysis::Setup setup{scenario, baseline.setup.cluster, baseline.setup.model};
  const ParallelLayout own = layout_of(scenario);
  std::vector<ParallelLayout> all = candidate_layouts(setup), kept;
  if (own.splits_model() && traits_of(own).max_zero_stage > 0) {
    ParallelLayout deeper = own;
    ++deeper.zero_stage;
    all.insert(all.begin(), deeper);
  }
  std::erase_if(all, [&](const ParallelLayout& d) {
    return d == own || !has_room(setup, d) ||
           baseline.global_batch % replicas_of(d, setup.cluster.world_size()) != 0;
  });
  std::map<std::pair<std::size_t, int>, ParallelLayout> roomiest;  // By framework and `tp`.
  for (const ParallelLayout& d : all) {
    const bool is_layout = d.splits_model() || traits_of(d).own_model_code;
    const bool is_near = d.framework == own.framework && steps_between(d, own) <= 2 &&
                         (own.splits_model() || traits_of(own).own_model_code);
    if (!is_layout || is_near) {
      kept.push_back(d);
    } else if (d.virtual_stages == 1 && has_room(setup, d, roomy_share)) {
      ParallelLayout& best =
          roomiest.try_emplace({frameworks::position_of(*d.framework), d.tp}, d).first->second;
      if (std::tuple(-d.pp, d.cp, d.ep) > std::tuple(-best.pp, best.cp, best.ep)) best = d;
    }
  }
  for (const auto& [group, d] : roomiest) kept.push_back(d);
  std::stable_partition(kept.begin(), kept.end(),
                        [&](const ParallelLayout& d) { return d.framework == own.framework; });
  return kept;
}

Changes seed_of(const Trial& trial, const Changes& seed) {
  const Change* layout = trial.find(keys::framework);
  return layout ? with(seed, *layout) : seed;
}

/// The fastest of each framework come first, with new code and without, so that the advice does not
/// hang on one.
void keep_promising(Found& found, const FrameworkSpec* own) {
  std::stable_sort(found.begin(), found.end(),
                   [](const TrialPtr& a, const TrialPtr& b) { return seconds(a) < seconds(b); });
  std::set<std::pair<const FrameworkSpec*, bool>> seen;
  Found first, near, rest;
  for (const TrialPtr& trial : found) {
    const FrameworkSpec* framework = trial->scenario.strategy.framework;
    const bool leads = seen.emplace(framework, trial->rewrites()).second;
    (leads ? first : framework == own ? near : rest).push_back(trial);
  }
  append(first, near);
  append(first, rest);
  first.resize(std::min(first.size(), std::max(most_trimmed, seen.size())));
  found = std::move(first);
}

Found trim_both_ways(Trials& trials, const Found& saturated, const Changes& seed) {
  return trials.branch(saturated.size(), [&](Trials& branch, std::size_t i) {
    const Changes kept = seed_of(*saturated[i], seed);
    const TrialPtr bare = branch.run(kept);
    return Found{trim(branch, saturated[i], kept, Aim::few_changes),
                 trim(branch, saturated[i], kept, Aim::speed), fits(bare) ? bare : nullptr};
  });
}

/// Whether one fits with room to spare, and with the model's code as it is.
bool has_safe(const Found& found) {
  return std::any_of(found.begin(), found.end(), [](const TrialPtr& trial) {
    return trial->summary.verdict == Verdict::fits && !trial->rewrites();
  });
}

}  // namespace

Found find_fixes(Trials& trials, const Changes& seed, Reach reach) {
  const bool just_one = reach.just_one;
  const BaselineJob& baseline = trials.baseline();
  const TrialPtr job = trials.run(seed);
  if (!job) return {};
  const ParallelLayout own = layout_of(job->scenario);
  const auto first_fix = [&](const Changes& start) {
    const TrialPtr fix = saturate(trials, start, Slowdown::last_resort);
    return fix ? Found{trim(trials, fix, start, Aim::speed)} : Found{};
  };
  Found found;
  if (has_room({job->scenario, baseline.setup.cluster, baseline.setup.model}, own)) {
    if (just_one) found = first_fix(seed);
    if (just_one && !found.empty()) return found;
    if (const TrialPtr fix = saturate(trials, seed, Slowdown::last_resort)) {
      found = trim_both_ways(trials, {fix}, seed);
    }
  }
  // Each tier is much slower than the one before, so it is tried only where those fall short.
  const std::vector<ParallelLayout> others = alternatives(baseline, job->scenario);
  for (const Tier tier : {Tier::none, Tier::cpu, Tier::nvme}) {
    const bool needed = tier <= own.tier() || tier == Tier::none || !has_safe(found);
    Changes starts;
    for (const ParallelLayout& d : others) {
      const bool is_at_hand = tier == Tier::cpu && d.framework == own.framework;
      if (d.tier() == tier && (needed || is_at_hand) && (reach.rewrites || !needs_rewrite(own, d)))
        starts.push_back(change_layout(baseline, d));
    }
    for (std::size_t i = 0; just_one && i < starts.size(); ++i) {
      if (found = first_fix(with(seed, starts[i])); !found.empty()) return found;
    }
    if (just_one) continue;
    Found saturated = trials.branch(starts.size(), [&](Trials& branch, std::size_t i) {
      return Found{saturate(branch, with(seed, starts[i]), Slowdown::last_resort)};
    });
    keep_promising(saturated, own.framework);
    append(found, trim_both_ways(trials, saturated, seed));
  }
  return found;
}

Found find_simple_fixes(Trials& trials, const Trial& job) {
  const BaselineJob& baseline = trials.baseline();
  if (!has_room(baseline.setup, layout_of(job.scenario))) return {};
  Changes savers = memory_savers(baseline, job);
  const Count batch = job.scenario.workload.micro_batch;
  if (batch % 2 == 0 && job.summary.gpu_verdict != Verdict::fits)
    savers.push_back(rebatch(baseline, batch / 2));
  return trials.branch(savers.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr trial = branch.run({savers[i]});
    return fits(trial) ? Found{trial, soften(branch, trial, savers[i])} : Found{};
  });
}

Found find_approximate_fixes(Trials& trials, const Trial& job, bool desperate) {
  const Changes each = approximations(trials.baseline(), job);
  Found found = trials.branch(each.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr fix = saturate(branch, {each[i]}, Slowdown::slower);
    if (fix) return Found{trim(branch, fix, {each[i]}, Aim::few_changes)};
    // A lower precision is often worth having under another distribution too.
    if (each[i].main_key != keys::precision) return Found{};
    return find_fixes(branch, {each[i]}, {.just_one = true, .rewrites = false});
  });
  if (!desperate || !found.empty() || each.empty()) return found;
  Changes all;
  for (const Change& change : each) all = with(all, change);
  found = find_fixes(trials, all, {.just_one = true});
  for (TrialPtr& fix : found) fix = trim(trials, fix, seed_of(*fix, {}), Aim::speed);
  return found;
}

Found find_inference_layouts(Trials& trials, const Trial& job) {
  if (job.scenario.workload.mode == Mode::train) return {};
  const BaselineJob& baseline = trials.baseline();
  std::vector<ParallelLayout> layouts = alternatives(baseline, job.scenario);
  std::erase_if(layouts, [](const ParallelLayout& d) { return !d.splits_model(); });
  return trials.branch(layouts.size(), [&](Trials& branch, std::size_t i) {
    const int replicas = replicas_of(layouts[i], baseline.setup.cluster.world_size());
    const TrialPtr trial = branch.run(
        {change_layout(baseline, layouts[i]), rebatch(baseline, baseline.global_batch / replicas)});
    return Found{fits(trial) ? trial : nullptr};
  });
}

Found find_speedups(Trials& trials, const Trial& job) {
  const BaselineJob& baseline = trials.baseline();
  const TrialPtr base = trials.run({});
  Changes singles = speedups(baseline, job);
  for (const ParallelLayout& d : alternatives(baseline, job.scenario)) {
    if (d.tier() <= layout_of(job.scenario).tier()) singles.push_back(change_layout(baseline, d));
  }
  for (const Change& change : approximations(baseline, job)) singles.push_back(change);
  return trials.branch(singles.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr alone = branch.run({singles[i]});
    if (!alone || !is_faster(alone, base)) return Found{};
    if (is_as_safe(alone, base)) return Found{alone};
    const TrialPtr fix = saturate(branch, {singles[i]}, Slowdown::slower);
    if (!fix || !is_faster(fix, base)) return Found{fits(alone) ? alone : nullptr};
    return Found{trim(branch, fix, {singles[i]}, Aim::speed)};
  });
}

TrialPtr tune(Trials& trials, TrialPtr trial, bool may_approximate) {
  const BaselineJob& baseline = trials.baseline();
  const auto try_each = [&](const Changes& changes) {
    for (const Change& change : changes) {
      if (!change.numerics.empty() && !may_approximate) continue;
      const TrialPtr next = trials.run(with(trial->changes, change));
      const double gain = change.numerics.empty() ? least_gain : least_inexact_gain;
      if (is_as_safe(next, trial) && seconds(next) < (1 - gain) * seconds(trial)) trial = next;
    }
  };
  // Twice, since one change opens the way to another, as fused attention does to fused kernels.
  try_each(speedups(baseline, *trial));
  try_each(speedups(baseline, *trial));
  if (may_approximate) try_each(approximations(baseline, *trial));
  const TrialPtr fastest = trial;
  for (const Change& change : fastest->changes) {
    const TrialPtr lighter = trials.run(without(trial->changes, change.main_key));
    if (is_as_safe(lighter, trial) && !is_faster(fastest, lighter)) trial = lighter;
  }
  return trial;
}

}  // namespace shardsim::study
