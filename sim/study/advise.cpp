#include "sim/study/advise.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/study/changes.hpp"
#include "sim/study/hardware.hpp"
#include "sim/study/search.hpp"
#include "sim/study/suggestion.hpp"

namespace shardsim::study {
namespace {

using analysis::Verdict;

// In the units of `work_of`; a 7B job without accumulation takes 204.
constexpr Count quick_work = 12'000;
constexpr Count full_work = 400'000;
/// However long the job takes to simulate, a full search affords it this many times.
constexpr Count least_simulations = 32;
constexpr std::size_t full_width = 4;
constexpr std::size_t quick_suggestions = 3, full_suggestions = 8;

/// What a reader weighs a trial by, beside its speed. Less is better in each.
struct Burden {
  Burden(const Trial& trial, const Trial& job)
      : marginal(trial.summary.verdict != Verdict::fits),
        approximate(trial.alters_numerics()),
        migrates(trial.scenario.strategy.framework != job.scenario.strategy.framework),
        rewrites(migrates && (trial.scenario.strategy.framework == Framework::megatron ||
                              distribution_of(trial.scenario).splits_model())),
        changes(trial.changes.size()) {}

  [[nodiscard]] bool at_most(const Burden& other) const {
    return marginal <= other.marginal && approximate <= other.approximate &&
           migrates <= other.migrates && rewrites <= other.rewrites && changes <= other.changes;
  }

  bool marginal, approximate;
  bool migrates;  ///< To another framework.
  bool rewrites;  ///< The model's code too, not only its configuration.
  std::size_t changes;
};

/// Whether `trial` changes every knob that `other` does, and the distribution in the same way.
bool includes(const Trial& trial, const Trial& other) {
  return std::all_of(other.changes.begin(), other.changes.end(), [&](const Change& change) {
    const Change* own = trial.find(change.knob);
    return own && own->distribution == change.distribution;
  });
}

template <typename Key>
TrialPtr least(const Found& found, Key key) {
  const auto best = std::min_element(found.begin(), found.end(),
                                     [&](const auto& a, const auto& b) { return key(a) < key(b); });
  return best == found.end() ? nullptr : *best;
}

/// Fastest first, without those that gain nothing over the job or over a part of their changes.
Found worthwhile(Found found, const TrialPtr& job) {
  std::stable_sort(found.begin(), found.end(), [](const TrialPtr& a, const TrialPtr& b) {
    return std::pair(a->changes.size(), seconds(a)) < std::pair(b->changes.size(), seconds(b));
  });
  Found kept{job};
  for (const TrialPtr& trial : found) {
    const auto makes_needless = [&](const TrialPtr& other) {
      return other->summary.verdict <= trial->summary.verdict && includes(*trial, *other) &&
             other->alters_numerics() <= trial->alters_numerics() &&
             seconds(trial) >= (1 - least_gain) * seconds(other);
    };
    if (std::none_of(kept.begin(), kept.end(), makes_needless)) kept.push_back(trial);
  }
  kept.erase(kept.begin());
  std::stable_sort(kept.begin(), kept.end(),
                   [](const TrialPtr& a, const TrialPtr& b) { return seconds(a) < seconds(b); });
  return kept;
}

/// The fastest that needs no new code, the simplest, and then those that no other beats on both
/// speed and burden. Single changes within the framework are listed even so: the reader may prefer
/// one for reasons that the simulator does not know.
Found shortlist(const Found& found, const Trial& job, std::size_t count) {
  Found chosen;
  const auto choose = [&](const TrialPtr& trial) {
    if (trial && chosen.size() < count && std::count(chosen.begin(), chosen.end(), trial) == 0) {
      chosen.push_back(trial);
    }
  };
  choose(least(found, [&](const TrialPtr& trial) {
    const Burden b(*trial, job);
    return std::tuple(b.approximate, b.marginal, b.rewrites, seconds(trial));
  }));
  choose(least(found, [&](const TrialPtr& trial) {
    const Burden b(*trial, job);
    return std::tuple(b.approximate, b.marginal, b.rewrites, b.changes + (b.migrates ? 1 : 0),
                      seconds(trial));
  }));
  Found rest = found;
  const auto rank = [&](const TrialPtr& trial) {
    const Burden b(*trial, job);
    const bool beaten = std::any_of(found.begin(), found.end(), [&](const TrialPtr& other) {
      return seconds(other) < seconds(trial) && Burden(*other, job).at_most(b);
    });
    return std::tuple(beaten && (b.changes > 1 || b.migrates), b.marginal, b.rewrites, b.changes);
  };
  std::stable_sort(rest.begin(), rest.end(),
                   [&](const TrialPtr& a, const TrialPtr& b) { return rank(a) < rank(b); });
  if (count > quick_suggestions && !found.empty()) choose(found.front());
  for (const TrialPtr& trial : rest) choose(trial);
  std::stable_sort(chosen.begin(), chosen.end(),
                   [](const TrialPtr& a, const TrialPtr& b) { return seconds(a) < seconds(b); });
  return chosen;
}

bool has_exact(const Found& found) {
  return std::any_of(found.begin(), found.end(),
                     [](const TrialPtr& trial) { return !trial->alters_numerics(); });
}

/// Tunes the best trial in the job's framework, the best that needs no new code, and the best.
Found tune_leaders(Trials& trials, Found found, const TrialPtr& job) {
  if (job->summary.fits()) found.push_back(job);
  Found leaders;
  for (const bool Burden::* barred : {&Burden::migrates, &Burden::rewrites, &Burden::approximate}) {
    const TrialPtr leader = least(found, [&](const TrialPtr& trial) {
      const Burden b(*trial, *job);
      return std::tuple(b.approximate, b.*barred, b.marginal, seconds(trial));
    });
    if (leader && std::count(leaders.begin(), leaders.end(), leader) == 0)
      leaders.push_back(leader);
  }
  return trials.branch(leaders.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr exact = tune(branch, leaders[i], false);
    return Found{exact, i == 0 ? tune(branch, exact, true) : nullptr};
  });
}

Found search_fully(Trials& trials, const TrialPtr& job) {
  Found found;
  if (job->summary.verdict != Verdict::fits) {
    found = find_fixes(trials);
    append(found, find_simple_fixes(trials, *job));
    append(found, find_approximate_fixes(trials, *job, found.empty()));
  }
  if (job->summary.fits()) append(found, find_speedups(trials, *job));
  append(found, tune_leaders(trials, found, job));
  return found;
}

/// One fix before anything else, since the work may not reach to a second.
Found search_quickly(Trials& trials, const Trial& job) {
  Found found = find_fixes(trials, {}, true);
  append(found, find_simple_fixes(trials, job));
  if (!found.empty()) append(found, find_fixes(trials));
  if (found.size() < quick_suggestions) {
    append(found, find_approximate_fixes(trials, job, found.empty()));
  }
  return found;
}

std::vector<Suggestion> find_unhelpful(Trials& trials, const Trial& job) {
  const Subject& subject = trials.subject();
  Changes changes = obvious_changes(subject, job);
  // The next step in sharding or offload within the framework.
  Distribution next = distribution_of(job.scenario);
  if (next.framework == Framework::deepspeed && next.zero_stage < 3) {
    ++next.zero_stage;
  } else if (next.framework == Framework::deepspeed || next.is_fsdp()) {
    next.params = std::max(next.params, Tier::cpu);
    if (job.scenario.workload.mode == Mode::train || next.is_fsdp()) {
      next.optimizer = std::max(next.optimizer, Tier::cpu);
    }
  }
  if (!job.summary.fits() && next != distribution_of(job.scenario)) {
    changes.push_back(distribute(subject, next));
  }
  const Found tried = trials.branch(changes.size(), [&](Trials& branch, std::size_t i) {
    return Found{branch.run({changes[i]})};
  });
  std::vector<Suggestion> unhelpful;
  for (const TrialPtr& trial : tried) {
    const analysis::Summary& summary = trial->summary;
    const bool faster = summary.step_time_s < (1 - least_gain) * job.summary.step_time_s;
    if (summary.verdict < job.summary.verdict || (summary.fits() && faster)) continue;
    unhelpful.push_back(suggestion_of(subject, *trial));
  }
  if (job.summary.fits()) return unhelpful;
  if (auto doubled = on_twice_the_gpus(subject); doubled && !doubled->summary.fits()) {
    unhelpful.push_back(*std::move(doubled));
  }
  return unhelpful;
}

void look_further(Advice& advice, const Subject& subject, Count work) {
  advice.hardware = find_hardware(subject, work);
  std::stable_sort(
      advice.hardware.begin(), advice.hardware.end(),
      [](const auto& a, const auto& b) { return a.summary.step_time_s < b.summary.step_time_s; });
  for (const Changes& seed : adapters(subject)) {
    try {
      // Adapters change what is trained, and so the bounds on the state that a search prunes by.
      const Subject adapted(with_settings(subject.document, settings_of(seed)), subject.library);
      Trials trials(adapted, work, 1);
      for (const TrialPtr& fix : find_fixes(trials, {}, true)) {
        Trial whole = *fix;
        whole.changes.insert(whole.changes.begin(), seed.begin(), seed.end());
        advice.other_jobs.push_back(suggestion_of(subject, whole));
      }
    } catch (const InputError&) {
      return;
    }
  }
}

Value remedy_value(const Remedy& remedy) {
  const auto text = [](const std::string& words) {
    return words.empty() ? Value() : Value::text(words);
  };
  return Value::map({{"description", text(remedy.words)},
                     {"framework_options", text(remedy.native)},
                     {"numerics", text(remedy.numerics)}});
}

Value suggestion_value(const Suggestion& suggestion) {
  Value::List remedies;
  for (const Remedy& remedy : suggestion.remedies) remedies.push_back(remedy_value(remedy));
  Value::Map entries{{"set", Value::map(suggestion.set)},
                     {"description", Value::text(suggestion.words())},
                     {"changes", Value::list(std::move(remedies))},
                     {"alters_numerics", Value::boolean(suggestion.alters_numerics())},
                     {"changes_hardware", Value::boolean(suggestion.changes_hardware())}};
  const Value summary = to_value(suggestion.summary);
  entries.insert(entries.end(), summary.entries().begin(), summary.entries().end());
  return Value::map(std::move(entries));
}

}  // namespace

bool Suggestion::alters_numerics() const {
  return std::any_of(remedies.begin(), remedies.end(),
                     [](const Remedy& remedy) { return !remedy.numerics.empty(); });
}

bool Suggestion::changes_hardware() const {
  return std::any_of(set.begin(), set.end(),
                     [](const auto& setting) { return setting.first.starts_with("cluster."); });
}

std::string Suggestion::words() const {
  std::vector<std::string_view> parts;
  parts.reserve(remedies.size());
  for (const Remedy& remedy : remedies) parts.push_back(remedy.words);
  return joined(parts, "; ");
}

Advice advise(const Value& document, const Library& library, Effort effort) {
  const Subject subject(document, library);
  const bool quick = effort == Effort::quick;
  const Count work =
      quick ? quick_work : std::max(full_work, least_simulations * work_of(subject.setup));
  Trials trials(subject, work, quick ? 1 : full_width);
  const TrialPtr job = trials.run({});
  if (!job) return {.global_batch = subject.global_batch, .cut_short = true};

  Advice advice{.job = job->summary, .global_batch = subject.global_batch};
  if (quick && job->summary.fits()) return advice;
  if (!quick) advice.unhelpful = find_unhelpful(trials, *job);
  const Found found =
      worthwhile(quick ? search_quickly(trials, *job) : search_fully(trials, job), job);
  for (const TrialPtr& trial :
       shortlist(found, *job, quick ? quick_suggestions : full_suggestions)) {
    advice.suggestions.push_back(suggestion_of(subject, *trial));
  }
  if (!quick && !job->summary.fits() && !has_exact(found)) look_further(advice, subject, work);
  advice.simulations = trials.simulations();
  advice.cut_short = trials.cut_short();
  return advice;
}

Value to_value(const Advice& advice) {
  Value::List list;
  for (const Suggestion& suggestion :
       advice.suggestions.empty() ? advice.hardware : advice.suggestions) {
    list.push_back(suggestion_value(suggestion));
  }
  return Value::list(std::move(list));
}

}  // namespace shardsim::study
