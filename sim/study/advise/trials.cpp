#include "sim/study/advise/trials.hpp"

#include <algorithm>
#include <numeric>

#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/parse.hpp"
#include "sim/job/generation.hpp"
#include "sim/job/lengths.hpp"
#include "sim/scenario/keys.hpp"
#include "sim/study/evaluate.hpp"
#include "sim/study/parallel.hpp"

namespace shardsim::study {
namespace {

/// Tracing, lowering and loading cost about as much as this many micro-batches.
constexpr Count setup_passes = 4;

Changes::iterator position_of(Changes& changes, std::string_view main_key) {
  return std::find_if(changes.begin(), changes.end(),
                      [main_key](const Change& change) { return change.main_key == main_key; });
}

/// Gives the micro-batch and the accumulation that keep the global batch to the change that makes
/// them necessary. False where the replicas cannot share the batch.
bool keep_global_batch(Changes& changes, const BaselineJob& baseline) {
  const Workload& workload = baseline.setup.scenario.workload;
  for (Change& change : changes) {
    std::erase_if(change.set, [&](const auto& setting) {
      return setting.first == keys::grad_accum ||
             (setting.first == keys::micro_batch && change.main_key != keys::micro_batch);
    });
  }
  const auto layout = position_of(changes, keys::framework);
  const auto batch = position_of(changes, keys::micro_batch);
  const auto owner = batch != changes.end() ? batch : layout;
  if (owner == changes.end()) return true;

  const int replicas =
      replicas_of(layout != changes.end() ? *layout->layout : layout_of(baseline.setup.scenario),
                  baseline.setup.cluster.world_size());
  if (replicas == 0 || baseline.global_batch % replicas != 0) return false;
  const Count samples = baseline.global_batch / replicas;
  Count size = std::gcd(workload.micro_batch, samples);
  if (owner == batch) {
    size = batch->set.front().second.as_count(1, baseline.global_batch);
    if (samples % size != 0) return false;
    if (size == workload.micro_batch && layout != changes.end()) {
      changes.erase(batch);
      return keep_global_batch(changes, baseline);
    }
  } else {
    owner->set.emplace_back(keys::micro_batch, Value::integer(size));
  }
  if (!workload.global_batch)
    owner->set.emplace_back(keys::grad_accum, Value::integer(samples / size));
  return true;
}

void drop_what_holds_already(Changes& changes, const BaselineJob& baseline) {
  for (Change& change : changes) {
    std::erase_if(change.set, [&](const auto& setting) {
      const Value* stated = baseline.stated.find_path(setting.first);
      return stated && *stated == setting.second;
    });
  }
  std::erase_if(changes, [](const Change& change) { return change.set.empty(); });
}

std::string text_of(Value::Map settings) {
  std::sort(settings.begin(), settings.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  return Value::map(std::move(settings)).to_string();
}

/// The job with `changes`, as its own files would say it.
struct ChangedDocument {
  Value document;
  Value::Map side_effects;
  bool is_all_in_files = true;
};

/// The settings that make `from` into `to`, both as `scenario_document` gives them.
Value::Map difference(const Value& from, const Value& to) {
  Value::Map settings;
  const auto is_own = [](const std::string& key, const Value& value) {
    return key != keys::unmodelled && !(is_key_group(key) && value.is_map());
  };
  for (const auto& [key, value] : settings_in(from))
    if (is_own(key, value) && !to.find_path(key)) settings.emplace_back(key, Value());
  for (const auto& [key, value] : settings_in(to))
    if (is_own(key, value) && from.get(key) != value) settings.emplace_back(key, value.placed({}));
  return settings;
}

/// Nothing if the tool cannot say it. The changed files are imported anew, so that a trial is of
/// exactly the job that its patch gives.
std::optional<ChangedDocument> changed_document(const BaselineJob& baseline,
                                                const Changes& changes) {
  const Value::Map settings = settings_of(changes);
  const Value asked = with_settings(baseline.document, settings);
  if (!baseline.writer || changes.empty()) return ChangedDocument{asked};
  const Scenario wanted = importers::read_scenario(asked, baseline.library);
  const importers::ScenarioSources sources =
      baseline.writer->written(settings, {wanted, baseline.global_batch});
  const Value document = importers::load_scenario(sources, baseline.library);
  const Scenario got = importers::read_scenario(document, baseline.library);
  const Value stated = scenario_document(got);
  for (const Change& change : changes) {
    if (change.layout) continue;
    const auto main = std::ranges::find(settings, change.main_key, &Value::Map::value_type::first);
    if (main != settings.end() &&
        stated.get(change.main_key) != scenario_document(wanted).get(change.main_key))
      return std::nullopt;
  }
  if (got.unmodelled.size() > wanted.unmodelled.size()) return std::nullopt;
  return ChangedDocument{document, difference(scenario_document(wanted), stated),
                         baseline.writer->is_all_in_files(sources)};
}

}  // namespace

bool can_write(const BaselineJob& baseline, const Trial& trial, const Change& change) {
  if (!baseline.writer) return true;
  Changes changes = with(trial.changes, change);
  if (!keep_global_batch(changes, baseline)) return false;
  drop_what_holds_already(changes, baseline);
  try {
    return changed_document(baseline, changes).has_value();
  } catch (const InputError&) {
    return false;
  }
}

Changes with(Changes changes, const Change& change) {
  if (const auto old = position_of(changes, change.main_key); old != changes.end()) {
    *old = change;
  } else {
    changes.insert(change.layout ? changes.begin() : changes.end(), change);
  }
  return changes;
}

Changes without(Changes changes, std::string_view main_key) {
  std::erase_if(changes, [main_key](const Change& change) { return change.main_key == main_key; });
  return changes;
}

Value::Map settings_of(const Changes& changes) {
  Value::Map settings;
  for (const Change& change : changes) {
    for (const auto& setting : change.set) {
      std::erase_if(settings, [&](const auto& earlier) { return earlier.first == setting.first; });
      settings.push_back(setting);
    }
  }
  return settings;
}

std::optional<analysis::Summary> summary_with(const BaselineJob& baseline,
                                              const Value::Map& settings) {
  try {
    return analysis::summarize(
        evaluate(with_settings(baseline.document, settings), baseline.library));
  } catch (const InputError&) {
    return std::nullopt;
  }
}

BaselineJob::BaselineJob(Value given, const Library& presets,
                         std::optional<importers::JobWriter> tool)
    : document(std::move(given)),
      library(presets),
      stated(scenario_document(importers::read_scenario(document, library))),
      setup(analysis::prepare(importers::read_scenario(document, library), library)),
      global_batch(global_batch_of(setup)),
      writer(std::move(tool)) {}

BaselineJob BaselineJob::with(const Value::Map& settings) const {
  return {with_settings(document, settings), library,
          writer ? std::optional(writer->with_flags(settings)) : std::nullopt};
}

const Change* Trial::find(std::string_view main_key) const {
  const auto found = std::find_if(changes.begin(), changes.end(), [main_key](const Change& change) {
    return change.main_key == main_key;
  });
  return found == changes.end() ? nullptr : &*found;
}

int Trial::approximations() const {
  return static_cast<int>(std::count_if(changes.begin(), changes.end(), [](const Change& change) {
    return !change.numerics.empty();
  }));
}

bool Trial::rewrites() const {
  return std::any_of(changes.begin(), changes.end(),
                     [](const Change& change) { return change.rewrites; });
}

Count work_of(const analysis::Setup& setup) {
  const Workload& workload = setup.scenario.workload;
  Count batches = workload.steps.value_or(2) * workload.grad_accum;
  if (workload.eval) {
    const int replicas = replicas_of(layout_of(setup.scenario), setup.cluster.world_size());
    batches += ceil_div(workload.eval->samples, 3 * workload.eval->micro_batch * replicas);
  }
  if (workload.mode == Mode::generate) {
    // A token's pass is a third of a training step's, and each stretch takes about six.
    const bool sampled = job::is_sampled(setup.model.facts(), workload.new_tokens);
    batches *= sampled ? 2 * job::usual_stretches : ceil_div(workload.new_tokens, 3);
  }
  const Count lengths = job::distinct_lengths(workload, batches);
  const Count classes = 1 + std::ssize(setup.scenario.cluster.stragglers);
  return (setup.model.facts().layers + 2) * (batches * classes + setup_passes * lengths);
}

const TrialPtr* Trials::known(const std::string& settings) const {
  if (const auto found = trials_.find(settings); found != trials_.end()) return &found->second;
  return parent_ ? parent_->known(settings) : nullptr;
}

TrialPtr Trials::run(const Changes& wanted) {
  Changes changes = wanted;
  if (!keep_global_batch(changes, baseline_)) return nullptr;
  drop_what_holds_already(changes, baseline_);
  const std::string settings = text_of(settings_of(changes));
  if (const TrialPtr* trial = known(settings)) return *trial;
  try {
    TrialPtr trial = simulate(std::move(changes));
    if (trial) trials_.emplace(settings, trial);
    return trial;
  } catch (const InputError&) {
    if (wanted.empty()) throw;
  } catch (const std::logic_error& defect) {
    if (wanted.empty()) throw;
    defects_.push_back(skipped_for(defect, settings));
  }
  return trials_[settings];
}

TrialPtr Trials::simulate(Changes changes) {
  std::optional<ChangedDocument> changed = changed_document(baseline_, changes);
  if (!changed) return nullptr;
  analysis::Setup setup = analysis::prepare(
      importers::read_scenario(changed->document, baseline_.library), baseline_.library);
  if (baseline_.writer) {
    const auto layout = position_of(changes, keys::framework);
    const ParallelLayout wanted =
        layout == changes.end() ? layout_of(baseline_.setup.scenario) : *layout->layout;
    if (layout_of(setup.scenario) != wanted || global_batch_of(setup) != baseline_.global_batch)
      return nullptr;
  }
  const Count work = work_of(setup);
  if (work > work_left_) {
    cut_short_ = true;
    return nullptr;
  }
  work_left_ -= work;
  ++simulations_;
  analysis::Run run = analysis::simulate(std::move(setup));
  analysis::Summary summary = analysis::summarize(run);
  return std::make_shared<const Trial>(Trial{std::move(changes), std::move(run.setup.scenario),
                                             std::move(summary), std::move(changed->side_effects),
                                             changed->is_all_in_files});
}

std::vector<TrialPtr> Trials::branch(std::size_t count, const Search& search) {
  std::vector<TrialPtr> all;
  for (std::size_t first = 0; first < count; first += width_) {
    const std::size_t size = std::min(width_, count - first);
    const Count share = work_left_ / static_cast<Count>(size);
    Trials branch_budget(baseline_, share, 1);
    branch_budget.parent_ = this;
    std::vector<Trials> branches(size, branch_budget);
    std::vector<std::vector<TrialPtr>> found(size);
    in_parallel(size, 0, [&](std::size_t i) { found[i] = search(branches[i], first + i); });
    for (std::size_t i = 0; i < size; ++i) {
      work_left_ -= share - branches[i].work_left_;
      simulations_ += branches[i].simulations_;
      cut_short_ |= branches[i].cut_short_;
      trials_.merge(branches[i].trials_);
      defects_.insert(defects_.end(), branches[i].defects_.begin(), branches[i].defects_.end());
      std::copy_if(found[i].begin(), found[i].end(), std::back_inserter(all),
                   [](const TrialPtr& trial) { return trial != nullptr; });
    }
  }
  return all;
}

}  // namespace shardsim::study
