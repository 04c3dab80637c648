#include "sim/study/advise/suggestion.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/frameworks/registry.hpp"
#include "sim/import/recipes/spelling.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::study {
namespace {

/// What to write for a change: what differs from the job, but in a new framework's configuration,
/// what differs from that framework's defaults.
Value::Map settings_to_write(const Change& change, const Scenario& job) {
  if (!change.layout) return change.set;
  Value::Map settings = change.set;
  if (change.layout->framework != job.strategy.framework) {
    const Value usual = Value::map(settings_of(ParallelLayout{&frameworks::default_for(1)}));
    std::erase_if(settings, [](const auto& s) { return s.first.starts_with("strategy."); });
    Value::Map own = settings_of(*change.layout);
    std::erase_if(own, [&](const auto& s) {
      const Value* fallback = usual.find(s.first);
      const bool is_dropped =
          s.first == keys::sequence_parallel && job.workload.mode != Mode::train;
      return is_dropped || (fallback && *fallback == s.second && s.first != keys::framework);
    });
    settings.insert(settings.begin(), own.begin(), own.end());
  }
  // It follows from the virtual stages.
  std::erase_if(settings, [](const auto& s) { return s.first == keys::pipeline_schedule; });
  return settings;
}

}  // namespace

Value::Map with_side_effects(Value::Map settings, const Trial& trial) {
  for (const auto& effect : trial.side_effects) {
    std::erase_if(settings, [&](const auto& setting) { return setting.first == effect.first; });
    settings.push_back(effect);
  }
  return settings;
}

Suggestion suggestion_of(const BaselineJob& baseline, const Trial& trial) {
  const Workload &before = baseline.setup.scenario.workload, &after = trial.scenario.workload;
  Suggestion suggestion{.set = with_side_effects(settings_of(trial.changes), trial),
                        .summary = trial.summary,
                        .asked = settings_of(trial.changes)};
  for (const Change& change : trial.changes) {
    if (baseline.writer) {
      suggestion.remedies.push_back(
          {change.words,
           baseline.writer->words(change.set, {trial.scenario, baseline.global_batch}),
           change.numerics});
      continue;
    }
    Value::Map settings = settings_to_write(change, baseline.setup.scenario);
    const bool rebatches =
        change.main_key == keys::micro_batch || (change.layout && !trial.find(keys::micro_batch));
    if (rebatches && before.global_batch && before.grad_accum != after.grad_accum) {
      settings.emplace_back(keys::grad_accum, Value::integer(after.grad_accum));
    }
    std::vector<std::string> names;
    for (const auto& [key, value] : settings) {
      std::string name = importers::spell(key, value, trial.scenario);
      if (!name.empty()) names.push_back(std::move(name));
    }
    suggestion.remedies.push_back(
        {change.words, joined({names.begin(), names.end()}), change.numerics, change.rewrites});
  }
  return suggestion;
}

}  // namespace shardsim::study
