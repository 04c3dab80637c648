#include "sim/study/advise/advise.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/advise/changes.hpp"
#include "sim/study/advise/hardware.hpp"
#include "sim/study/advise/search.hpp"
#include "sim/study/advise/shortlist.hpp"
#include "sim/study/advise/suggestion.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::study {
namespace {

using analysis::Verdict;

// In the units of `work_of`; a 7B job without accumulation takes 204.
constexpr Count quick_work = 30'000;
constexpr Count full_work = 400'000;
/// However long the job takes to simulate, a full search affords it this many times.
constexpr Count least_simulations = 32;
constexpr std::size_t full_width = 4;
constexpr std::size_t quick_suggestions = 3, full_suggestions = 8;

bool has_exact(const Found& found) {
  return std::any_of(found.begin(), found.end(),
                     [](const TrialPtr& trial) { return trial->approximations() == 0; });
}

/// Tunes the best trial in the job's framework, the best that needs no new code, and the best.
Found tune_leaders(Trials& trials, Found found, const TrialPtr& job) {
  if (job->summary.fits()) found.push_back(job);
  const Found leaders = leaders_of(found, *job);
  return trials.branch(leaders.size(), [&](Trials& branch, std::size_t i) {
    const TrialPtr exact = tune(branch, leaders[i], false);
    return Found{exact, i == 0 || !exact->rewrites() ? tune(branch, exact, true) : nullptr};
  });
}

Found search_fully(Trials& trials, const TrialPtr& job) {
  Found found;
  if (job->summary.verdict != Verdict::fits) {
    found = find_fixes(trials);
    append(found, find_simple_fixes(trials, *job));
    append(found, find_fixes(trials, {}, {.just_one = true, .rewrites = false}));  // As `run` has.
    append(found, find_approximate_fixes(trials, *job, found.empty()));
  }
  if (job->summary.fits()) append(found, find_speedups(trials, *job));
  append(found, find_inference_layouts(trials, *job));
  append(found, tune_leaders(trials, found, job));
  return found;
}

/// The simplest first, since the work may not reach to the rest.
Found search_quickly(Trials& trials, const Trial& job) {
  Found found = find_simple_fixes(trials, job);
  if (found.empty()) found = find_fixes(trials, {}, {.just_one = true, .rewrites = false});
  append(found, find_fixes(trials, {}, {.just_one = found.empty(), .rewrites = found.empty()}));
  if (found.size() < quick_suggestions) {
    append(found, find_approximate_fixes(trials, job, found.empty()));
  }
  return found;
}

std::vector<Suggestion> find_unhelpful(Trials& trials, const Trial& job) {
  const BaselineJob& baseline = trials.baseline();
  Changes changes = obvious_changes(baseline, job);
  // The next step in sharding or offload within the framework.
  ParallelLayout next = layout_of(job.scenario);
  const Traits& traits = traits_of(next);
  if (traits.offloads && next.zero_stage < traits.max_zero_stage) {
    ++next.zero_stage;
  } else if (traits.offloads) {
    next.params = std::max(next.params, Tier::cpu);
    if (job.scenario.workload.mode == Mode::train || traits.shards_units) {
      next.optimizer = std::max(next.optimizer, Tier::cpu);
    }
  }
  if (!job.summary.fits() && next != layout_of(job.scenario)) {
    changes.push_back(change_layout(baseline, next));
  }
  const Found tried = trials.branch(changes.size(), [&](Trials& branch, std::size_t i) {
    return Found{branch.run({changes[i]})};
  });
  std::vector<Suggestion> unhelpful;
  for (const TrialPtr& trial : tried) {
    const analysis::Summary& summary = trial->summary;
    const bool faster = summary.step_time_s < (1 - least_gain) * job.summary.step_time_s;
    if (summary.verdict < job.summary.verdict || (summary.fits() && faster)) continue;
    unhelpful.push_back(suggestion_of(baseline, *trial));
  }
  if (job.summary.fits()) return unhelpful;
  if (auto doubled = on_twice_the_gpus(baseline); doubled && !doubled->summary.fits()) {
    unhelpful.push_back(*std::move(doubled));
  }
  return unhelpful;
}

void look_further(Advice& advice, const BaselineJob& baseline, Count work) {
  advice.hardware = find_hardware(baseline, work);
  std::stable_sort(
      advice.hardware.begin(), advice.hardware.end(),
      [](const auto& a, const auto& b) { return a.summary.step_time_s < b.summary.step_time_s; });
  for (const Changes& seed : adapters(baseline)) {
    try {
      // Adapters change what is trained, and so the bounds on the state that a search prunes by.
      const BaselineJob adapted = baseline.with(settings_of(seed));
      Trials trials(adapted, work, 1);
      for (const TrialPtr& fix : find_fixes(trials, {}, {.just_one = true})) {
        Trial whole = *fix;
        whole.changes.insert(whole.changes.begin(), seed.begin(), seed.end());
        advice.other_jobs.push_back(suggestion_of(baseline, whole));
      }
    } catch (const InputError&) {
      return;
    }
  }
}

Value remedy_value(const SuggestedChange& remedy) {
  const auto text = [](const std::string& words) {
    return words.empty() ? Value() : Value::text(words);
  };
  return Value::map({{"description", text(remedy.words)},
                     {"framework_options", text(remedy.native)},
                     {"numerics", text(remedy.numerics)},
                     {"rewrites_model", Value::boolean(remedy.rewrites)}});
}

Value suggestion_value(const Suggestion& suggestion) {
  Value::List remedies;
  for (const SuggestedChange& remedy : suggestion.remedies)
    remedies.push_back(remedy_value(remedy));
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
                     [](const SuggestedChange& remedy) { return !remedy.numerics.empty(); });
}

bool Suggestion::changes_hardware() const {
  return std::any_of(set.begin(), set.end(),
                     [](const auto& setting) { return setting.first.starts_with("cluster."); });
}

std::string Suggestion::words() const {
  std::vector<std::string_view> parts;
  parts.reserve(remedies.size());
  for (const SuggestedChange& remedy : remedies) parts.push_back(remedy.words);
  return joined(parts, "; ");
}

Advice advise(const importers::LoadedScenario& loaded, Effort effort) {
  const importers::JobWriter writer(loaded);
  const BaselineJob baseline(loaded.document(), loaded.library(),
                             writer.has_tool() ? std::optional(writer) : std::nullopt);
  const bool quick = effort == Effort::quick;
  const Count work =
      quick ? quick_work : std::max(full_work, least_simulations * work_of(baseline.setup));
  Trials trials(baseline, work, quick ? 1 : full_width);
  const TrialPtr job = trials.run({});
  if (!job) return {.global_batch = baseline.global_batch, .cut_short = true};

  Advice advice{.job = job->summary, .global_batch = baseline.global_batch};
  if (quick && job->summary.fits()) return advice;
  if (!quick) advice.unhelpful = find_unhelpful(trials, *job);
  const Found found = quick ? search_quickly(trials, *job) : search_fully(trials, job);
  for (const TrialPtr& trial :
       shortlist(found, job, quick ? quick_suggestions : full_suggestions)) {
    advice.suggestions.push_back(suggestion_of(baseline, *trial));
  }
  if (!quick && !job->summary.fits() && !has_exact(found)) look_further(advice, baseline, work);
  advice.simulations = trials.simulations();
  advice.cut_short = trials.cut_short();
  advice.warnings = trials.defects();
  return advice;
}

importers::Patch patch_for(const importers::LoadedScenario& job, const Advice& advice,
                           const Value& number) {
  const std::vector<Suggestion>& listed =
      advice.suggestions.empty() ? advice.hardware : advice.suggestions;
  if (listed.empty())
    throw InputError(number.where(),
                     "there is no suggestion for this job; leave the flag out to see why");
  const Suggestion& chosen = listed[number.as_count(1, std::ssize(listed)) - 1];
  const Library& library = job.library();
  const importers::JobWriter writer(job);
  const Scenario wanted =
      importers::read_scenario(with_settings(job.document(), chosen.asked), library);
  const importers::ScenarioSources changed =
      writer.written(chosen.asked, {wanted, advice.global_batch});
  try {
    const analysis::Summary result =
        analysis::summarize(evaluate(importers::load_scenario(changed, library), library));
    if (result.step_time_s == chosen.summary.step_time_s &&
        result.needed() == chosen.summary.needed())
      return writer.patch(changed);
  } catch (const InputError& error) {
    throw InputError(number.where(), "this suggestion cannot be written as a patch: {}",
                     error.what());
  }
  throw InputError(number.where(),
                   "this suggestion cannot be written as a patch; leave the flag out, and make the "
                   "changes that it names");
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
