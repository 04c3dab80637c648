#include "sim/study/advise/shortlist.hpp"

#include <algorithm>

#include "sim/input/scenario/parse.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::study {
namespace {

/// A trial that another beats is still listed for variety, unless it is this many times slower.
constexpr double most_slowdown = 3;
/// A list is filled up to this length even with trials that others beat.
constexpr std::size_t fewest_listed = 3;

/// What a reader weighs a trial by, beside its speed. Less is better in each.
struct Burden {
  Burden(const Trial& trial, const Trial& job)
      : marginal(trial.summary.verdict != analysis::Verdict::fits),
        approximate(trial.approximations() > 0),
        // Independent replicas take a wrapper away, and bring none.
        migrates(trial.scenario.strategy.framework != job.scenario.strategy.framework &&
                 traits_of(trial.scenario.strategy).ranks != Ranks::independent),
        rewrites(trial.rewrites()),
        changes(trial.changes.size()) {}

  bool operator==(const Burden&) const = default;
  [[nodiscard]] bool moves() const { return migrates || rewrites; }
  [[nodiscard]] bool at_most(const Burden& other) const {
    return marginal <= other.marginal && approximate <= other.approximate &&
           migrates <= other.migrates && rewrites <= other.rewrites && changes <= other.changes;
  }

  bool marginal, approximate;
  bool migrates;  ///< To another framework.
  bool rewrites;
  std::size_t changes;
};

/// Whether `trial` changes every main_key that `other` does, and the distribution in the same way.
bool includes(const Trial& trial, const Trial& other) {
  return std::all_of(other.changes.begin(), other.changes.end(), [&](const Change& change) {
    const Change* own = trial.find(change.main_key);
    return own && own->layout == change.layout;
  });
}

/// Whether `trial` is enough faster than `other` to pay for asking more of the reader.
bool gains_on(const TrialPtr& trial, const TrialPtr& other) {
  const bool inexact = trial->approximations() > other->approximations();
  return seconds(trial) < (1 - (inexact ? least_inexact_gain : least_gain)) * seconds(other);
}

template <typename Key>
void sort_by(Found& found, Key key) {
  std::stable_sort(found.begin(), found.end(),
                   [&](const TrialPtr& a, const TrialPtr& b) { return key(a) < key(b); });
}

/// Adds the trial with the least key, unless `chosen` has it.
template <typename Key>
void choose_least(Found& chosen, Found found, Key key) {
  sort_by(found, key);
  if (found.empty() || std::count(chosen.begin(), chosen.end(), found.front()) > 0) return;
  chosen.push_back(found.front());
}

/// Without those that gain nothing over the job or over a part of their own changes.
Found worthwhile(Found found, const TrialPtr& job) {
  sort_by(found, [](const TrialPtr& t) { return std::pair(t->changes.size(), seconds(t)); });
  Found kept{job};
  for (const TrialPtr& trial : found) {
    const auto makes_needless = [&](const TrialPtr& other) {
      if (!trial->side_effects.empty() &&
          scenario_document(trial->scenario) == scenario_document(other->scenario))
        return true;
      return other->summary.verdict <= trial->summary.verdict && includes(*trial, *other) &&
             other->approximations() <= trial->approximations() && !gains_on(trial, other);
    };
    if (std::none_of(kept.begin(), kept.end(), makes_needless)) kept.push_back(trial);
  }
  kept.erase(kept.begin());
  return kept;
}

/// The fastest trial that asks no more of the reader and is as good, if there is one.
TrialPtr better_than(const TrialPtr& trial, const Found& found, const Trial& job) {
  const Burden burden(*trial, job);
  TrialPtr best;
  for (const TrialPtr& other : found) {
    const Burden rival(*other, job);
    const bool as_good =
        rival == burden ? seconds(other) < seconds(trial) : !gains_on(trial, other);
    if (rival.at_most(burden) && as_good && (!best || seconds(other) < seconds(best))) best = other;
  }
  return best;
}

}  // namespace

Found leaders_of(const Found& found, const Trial& job) {
  Found leaders;
  for (const bool Burden::* barred : {&Burden::migrates, &Burden::rewrites, &Burden::approximate}) {
    choose_least(leaders, found, [&](const TrialPtr& trial) {
      const Burden b(*trial, job);
      return std::tuple(b.approximate, b.*barred, b.marginal, seconds(trial));
    });
  }
  return leaders;
}

Found shortlist(const Found& found, const TrialPtr& job, std::size_t count) {
  // A single change is listed even when it is beaten: the reader may prefer it for reasons that
  // the simulator does not know.
  const Found all = worthwhile(found, job);
  const bool has_plain = std::any_of(all.begin(), all.end(), [&](const TrialPtr& trial) {
    const Burden b(*trial, *job);
    return !b.marginal && !b.approximate && !b.rewrites;
  });
  Found rest;
  std::copy_if(all.begin(), all.end(), std::back_inserter(rest), [&](const TrialPtr& trial) {
    const TrialPtr better = better_than(trial, all, *job);
    const Burden burden(*trial, *job);
    if (trial->changes.size() > 1) return !better && !(has_plain && burden.marginal);
    if (better && burden.marginal && burden.migrates) return false;
    return !better || seconds(trial) < most_slowdown * seconds(better);
  });

  Found chosen;
  const bool needs_room = job->summary.verdict != analysis::Verdict::fits;
  if (needs_room) {
    choose_least(chosen, all, [&](const TrialPtr& trial) {
      const Burden b(*trial, *job);
      return std::tuple(b.marginal, b.moves(), !trial->is_all_in_files, b.approximate, b.changes,
                        b.migrates ? settings_of(trial->changes).size() : 0, seconds(trial));
    });
  }
  const std::ptrdiff_t in_front = std::ssize(chosen);
  choose_least(chosen, rest, [&](const TrialPtr& trial) {
    const Burden b(*trial, *job);
    return std::tuple(b.approximate, b.marginal, b.rewrites, seconds(trial));
  });
  // It is what people try first, so they are told when it works.
  Found halved = found;
  std::erase_if(halved, [&](const TrialPtr& trial) {
    return trial->changes.size() != 1 ||
           2 * trial->scenario.workload.micro_batch != job->scenario.workload.micro_batch ||
           !trial->find(keys::micro_batch);
  });
  if (needs_room) choose_least(chosen, halved, seconds);
  if (chosen.size() < count) {
    choose_least(chosen, rest, [&](const TrialPtr& trial) {
      const Burden b(*trial, *job);
      return std::tuple(b.approximate, b.marginal, b.rewrites, b.changes + (b.migrates ? 1 : 0),
                        seconds(trial));
    });
  }
  // Those that ask much get few places, unless they are all there is.
  const auto has_place = [&](const TrialPtr& trial, bool Burden::* kind, std::ptrdiff_t places) {
    const auto is_of_kind = [&](const TrialPtr& other) { return Burden(*other, *job).*kind; };
    return !is_of_kind(trial) || std::count_if(chosen.begin(), chosen.end(), is_of_kind) < places ||
           std::all_of(rest.begin(), rest.end(), is_of_kind);
  };
  const auto fill = [&](Found from, std::size_t size) {
    sort_by(from, [&](const TrialPtr& trial) {
      const Burden b(*trial, *job);
      return std::tuple(b.migrates && better_than(trial, all, *job), b.marginal, b.rewrites,
                        b.approximate, b.rewrites ? 0 : b.changes, seconds(trial));
    });
    for (const TrialPtr& trial : from) {
      if (chosen.size() < size && std::count(chosen.begin(), chosen.end(), trial) == 0 &&
          has_place(trial, &Burden::approximate, 2) && has_place(trial, &Burden::rewrites, 1)) {
        chosen.push_back(trial);
      }
    }
  };
  fill(rest, count);
  fill(all, std::min(count, fewest_listed));
  std::stable_sort(chosen.begin() + in_front, chosen.end(),
                   [&](const TrialPtr& a, const TrialPtr& b) {
                     const Burden one(*a, *job), other(*b, *job);
                     return std::tuple(one.moves(), one.marginal, seconds(a)) <
                            std::tuple(other.moves(), other.marginal, seconds(b));
                   });
  return chosen;
}

}  // namespace shardsim::study
