#include "sim/study/advise/trials.hpp"

#include <algorithm>
#include <numeric>

#include "sim/input/scenario/parse.hpp"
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

}  // namespace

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

BaselineJob::BaselineJob(Value given, const Library& presets)
    : document(std::move(given)),
      library(presets),
      stated(scenario_document(importers::read_scenario(document, library))),
      setup(analysis::prepare(importers::read_scenario(document, library), library)),
      global_batch(global_batch_of(setup)) {}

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
  if (workload.mode == Mode::generate) batches *= ceil_div(workload.new_tokens, 3);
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
  const Value document = with_settings(baseline_.document, settings_of(changes));
  analysis::Setup setup =
      analysis::prepare(importers::read_scenario(document, baseline_.library), baseline_.library);
  const Count work = work_of(setup);
  if (work > work_left_) {
    cut_short_ = true;
    return nullptr;
  }
  work_left_ -= work;
  ++simulations_;
  analysis::Run run = analysis::simulate(std::move(setup));
  analysis::Summary summary = analysis::summarize(run);
  return std::make_shared<const Trial>(
      Trial{std::move(changes), std::move(run.setup.scenario), std::move(summary)});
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
