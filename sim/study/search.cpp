// Trying every combination of twenty changes is out of reach. Instead a search adds all that
// relieves the failure, which shows in two or three simulations whether a distribution can fit at
// all, and then takes the changes back one at a time.
#include "sim/study/search.hpp"

#include <algorithm>
#include <set>

#include "sim/study/changes.hpp"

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

bool holds(const Changes& changes, std::string_view knob) {
  return std::any_of(changes.begin(), changes.end(),
                     [knob](const Change& change) { return change.knob == knob; });
}

/// `seed` with savers up to `toll` added until it fits with room to spare; failing that, the safest
/// on the way; null if none fits.
TrialPtr saturate(Trials& trials, const Changes& seed, Toll toll) {
  TrialPtr best;
  Toll allowed = std::min(toll, Toll::slower);
  std::set<std::string> tried;
  for (TrialPtr trial = trials.run(seed); trial;) {
    if (fits(trial) && !is_as_safe(best, trial)) best = trial;
    if (trial->summary.verdict == Verdict::fits) break;
    Changes changes = trial->changes;
    const std::size_t tried_before = tried.size();
    for (const Change& saver : memory_savers(trials.subject(), *trial)) {
      if (saver.toll > allowed || holds(seed, saver.knob)) continue;
      if (tried.insert(saver.words).second) changes = with(changes, saver);
    }
    if (tried.size() > tried_before) {
      trial = trials.run(changes);
    } else if (allowed < toll) {
      allowed = toll;
    } else {
      break;
    }
  }
  return best;
}

TrialPtr soften(Trials& trials, TrialPtr trial, const Change& change) {
  for (const Change& less : milder(trials.subject(), *trial, change)) {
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
    return aim == Aim::speed ? a.toll > b.toll : a.toll < b.toll;
  });
  for (const Change& change : order) {
    if (holds(seed, change.knob)) continue;
    if (const TrialPtr lighter = trials.run(without(trial->changes, change.knob));
        is_as_safe(lighter, trial)) {
      trial = lighter;
    } else if (aim == Aim::speed) {
      trial = soften(trials, trial, change);
    }
  }
  return trial;
}

/// Doublings and halvings of the parallel sizes that lead from one layout to the other.
int steps_between(const Distribution& a, const Distribution& b) {
  int steps = (a.virtual_stages > 1) != (b.virtual_stages > 1) && a.pp == b.pp ? 1 : 0;
  for (const auto size :
       {&Distribution::tp, &Distribution::pp, &Distribution::cp, &Distribution::ep}) {
    const auto [low, high] = std::minmax(a.*size, b.*size);
    for (int reached = low; reached < high; reached *= 2) ++steps;
  }
  return steps;
}

/// The other distributions whose state alone would fit; those of the job's framework first. Of the
/// many layouts it keeps the neighbours of the job's own, and for each tensor-parallel size the
/// shallowest pipeline with the widest context and expert groups.
std::vector<Distribution> alternatives(const Subject& subject, const Scenario& scenario) {
  const analysis::Setup setup{scenario, subject.setup.cluster, subject.setup.model};
  const Distribution own = distribution_of(scenario);
  std::vector<Distribution> all = distributions(setup), kept;
  if (own.splits_model() && own.framework != Framework::fsdp2) {
    Distribution deeper = own;
    ++deeper.zero_stage;
    all.insert(all.begin(), deeper);
  }
  std::erase_if(all, [&](const Distribution& d) {
    return d == own || !has_room(setup, d) ||
           subject.global_batch % d.replicas(setup.cluster.world_size()) != 0;
  });
  std::map<std::pair<Framework, int>, Distribution> roomiest;
  for (const Distribution& d : all) {
    const bool is_layout = d.splits_model() || d.framework == Framework::megatron;
    const bool is_near = d.framework == own.framework && steps_between(d, own) <= 2 &&
                         (own.splits_model() || own.framework == Framework::megatron);
    if (!is_layout || is_near) {
      kept.push_back(d);
    } else if (d.virtual_stages == 1 && has_room(setup, d, roomy_share)) {
      Distribution& best = roomiest.try_emplace({d.framework, d.tp}, d).first->second;
      if (std::tuple(-d.pp, d.cp, d.ep) > std::tuple(-best.pp, best.cp, best.ep)) best = d;
    }
  }
  for (const auto& [group, d] : roomiest) kept.push_back(d);
  std::stable_partition(kept.begin(), kept.end(),
                        [&](const Distribution& d) { return d.framework == own.framework; });
  return kept;
}

Changes seed_of(const Trial& trial, const Changes& seed) {
  const Change* spread = trial.find("strategy.framework");
  return spread ? with(seed, *spread) : seed;
}

/// The fastest of each framework come first, with new code and without, so that the advice does not
/// hang on one.
void keep_promising(Found& found, Framework own) {
  std::stable_sort(found.begin(), found.end(),
                   [](const TrialPtr& a, const TrialPtr& b) { return seconds(a) < seconds(b); });
  std::set<std::pair<Framework, bool>> seen;
  Found first, near, rest;
  for (const TrialPtr& trial : found) {
    const Framework framework = *trial->scenario.strategy.framework;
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
  const Subject& subject = trials.subject();
  const TrialPtr job = trials.run(seed);
  if (!job) return {};
  const Distribution own = distribution_of(job->scenario);
  const auto first_fix = [&](const Changes& start) {
    const TrialPtr fix = saturate(trials, start, Toll::last_resort);
    return fix ? Found{trim(trials, fix, start, Aim::speed)} : Found{};
  };
  Found found;
  if (has_room({job->scenario, subject.setup.cluster, subject.setup.model}, own)) {
    if (just_one) found = first_fix(seed);
    if (just_one && !found.empty()) return found;
    if (const TrialPtr fix = saturate(trials, seed, Toll::last_resort)) {
      found = trim_both_ways(trials, {fix}, seed);
    }
  }
  // Each tier is much slower than the one before, so it is tried only where those fall short.
  const std::vector<Distribution> others = alternatives(subject, job->scenario);
  for (const Tier tier : {Tier::none, Tier::cpu, Tier::nvme}) {
    const bool needed = tier <= own.tier() || tier == Tier::none || !has_safe(found);
    Changes starts;
    for (const Distribution& d : others) {
      const bool is_at_hand = tier == Tier::cpu && d.framework == own.framework;
      if (d.tier() == tier && (needed || is_at_hand) && (reach.rewrites || !d.rewrites(own)))
        starts.push_back(distribute(subject, d));
    }
    for (std::size_t i = 0; just_one && i < starts.size(); ++i) {
      if (found = first_fix(with(seed, starts[i])); !found.empty()) return found;
    }
    if (just_one) continue;
    Found saturated = trials.branch(starts.size(), [&](Trials& branch, std::size_t i) {
      return Found{saturate(branch, with(seed, starts[i]), Toll::last_resort)};
    });
    keep_promising(saturated, own.framework);
    append(found, trim_both_ways(trials, saturated, seed));
  }
  return found;
}

Found find_simple_fixes(Trials& trials, const Trial& job) {
  const Subject& subject = trials.subject();
  if (!has_room(subject.setup, distribution_of(job.scenario))) return {};
  const Changes savers = memory_savers(subject, job);
  return trials.branch(savers.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr trial = branch.run({savers[i]});
    return fits(trial) ? Found{trial, soften(branch, trial, savers[i])} : Found{};
  });
}

Found find_approximate_fixes(Trials& trials, const Trial& job, bool desperate) {
  const Changes each = approximations(trials.subject(), job);
  Found found = trials.branch(each.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr fix = saturate(branch, {each[i]}, Toll::slower);
    if (fix) return Found{trim(branch, fix, {each[i]}, Aim::few_changes)};
    // A lower precision is often worth having under another distribution too.
    if (each[i].knob != "workload.precision") return Found{};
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
  const Subject& subject = trials.subject();
  std::vector<Distribution> layouts = alternatives(subject, job.scenario);
  std::erase_if(layouts, [](const Distribution& d) { return !d.splits_model(); });
  return trials.branch(layouts.size(), [&](Trials& branch, std::size_t i) {
    const int replicas = layouts[i].replicas(subject.setup.cluster.world_size());
    const TrialPtr trial = branch.run(
        {distribute(subject, layouts[i]), rebatch(subject, subject.global_batch / replicas)});
    return Found{fits(trial) ? trial : nullptr};
  });
}

Found find_speedups(Trials& trials, const Trial& job) {
  const Subject& subject = trials.subject();
  const TrialPtr base = trials.run({});
  Changes singles = speedups(subject, job);
  for (const Distribution& d : alternatives(subject, job.scenario)) {
    if (d.tier() <= distribution_of(job.scenario).tier()) singles.push_back(distribute(subject, d));
  }
  for (const Change& change : approximations(subject, job)) singles.push_back(change);
  return trials.branch(singles.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr alone = branch.run({singles[i]});
    if (!alone || !is_faster(alone, base)) return Found{};
    if (is_as_safe(alone, base)) return Found{alone};
    const TrialPtr fix = saturate(branch, {singles[i]}, Toll::slower);
    if (!fix || !is_faster(fix, base)) return Found{fits(alone) ? alone : nullptr};
    return Found{trim(branch, fix, {singles[i]}, Aim::speed)};
  });
}

TrialPtr tune(Trials& trials, TrialPtr trial, bool may_approximate) {
  const Subject& subject = trials.subject();
  const auto try_each = [&](const Changes& changes) {
    for (const Change& change : changes) {
      if (!change.numerics.empty() && !may_approximate) continue;
      const TrialPtr next = trials.run(with(trial->changes, change));
      const double gain = change.numerics.empty() ? least_gain : least_inexact_gain;
      if (is_as_safe(next, trial) && seconds(next) < (1 - gain) * seconds(trial)) trial = next;
    }
  };
  // Twice, since one change opens the way to another, as fused attention does to fused kernels.
  try_each(speedups(subject, *trial));
  try_each(speedups(subject, *trial));
  if (may_approximate) try_each(approximations(subject, *trial));
  const TrialPtr fastest = trial;
  for (const Change& change : fastest->changes) {
    const TrialPtr lighter = trials.run(without(trial->changes, change.knob));
    if (is_as_safe(lighter, trial) && !is_faster(fastest, lighter)) trial = lighter;
  }
  return trial;
}

}  // namespace shardsim::study
