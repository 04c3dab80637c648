// Simulating a job with changes, within a budget of work.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/analysis/summary.hpp"
#include "sim/import/patch/writer.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/study/layouts.hpp"

namespace shardsim::study {

struct Change {
  Change(std::string in_words, Value::Map settings, Slowdown price = Slowdown::none)
      : words(std::move(in_words)),
        set(std::move(settings)),
        slowdown(price),
        main_key(set.front().first) {}

  std::string words;
  Value::Map set;
  Slowdown slowdown;
  std::string main_key;   ///< A combination holds one change of each: the first key that it sets.
  std::string numerics;   ///< How it alters the arithmetic, if it does.
  bool rewrites = false;  ///< It takes changes to the model's code.
  std::optional<ParallelLayout> layout;
};
using Changes = std::vector<Change>;

/// `changes` with `change` in place of any of its main_key.
Changes with(Changes changes, const Change& change);
Changes without(Changes changes, std::string_view main_key);

/// The job as the user gave it.
struct BaselineJob {
  /// With the `tool` whose job it is, only what that can set is tried. Throws InputError.
  BaselineJob(Value given, const Library& presets, std::optional<importers::JobWriter> tool = {});
  /// The same job with further settings.
  [[nodiscard]] BaselineJob with(const Value::Map& settings) const;

  Value document;
  const Library& library;
  Value stated;  ///< Every key that applies, with its value before defaults are resolved.
  analysis::Setup setup;
  Count global_batch = 0;
  std::optional<importers::JobWriter> writer;
};

struct Trial {
  /// Each sets only what differs from the job, and with them is what keeps the global batch.
  Changes changes;
  Scenario scenario;
  analysis::Summary summary;
  /// What else changes when the tool's own options say it; Liger's switch fuses the loss too.
  Value::Map side_effects;
  bool is_all_in_files = true;  ///< A patch makes it, with no change of command or environment.

  [[nodiscard]] const Change* find(std::string_view main_key) const;
  /// The changes that alter the numerics.
  [[nodiscard]] int approximations() const;
  [[nodiscard]] bool rewrites() const;
};
/// Null for changes that are refused, or for which no work is left.
using TrialPtr = std::shared_ptr<const Trial>;

/// Roughly proportional to the time that simulating takes: passes of a micro-batch through a layer.
Count work_of(const analysis::Setup& setup);

class Trials {
 public:
  /// `width` searches run side by side in `branch`.
  Trials(const BaselineJob& baseline, Count work, std::size_t width)
      : baseline_(baseline), work_left_(work), width_(width) {}

  [[nodiscard]] const BaselineJob& baseline() const { return baseline_; }
  [[nodiscard]] int simulations() const { return simulations_; }
  [[nodiscard]] bool cut_short() const { return cut_short_; }
  /// One text for each trial that a defect of the simulator ended.
  [[nodiscard]] const std::vector<std::string>& defects() const { return defects_; }
  [[nodiscard]] Count work_left() const { return work_left_; }

  TrialPtr run(const Changes& changes);

  using Search = std::function<std::vector<TrialPtr>(Trials&, std::size_t)>;
  /// Runs `count` searches on shares of the work that is left, and gives all that they found, in
  /// order and without nulls. None sees another's trials, so thread timing decides nothing.
  std::vector<TrialPtr> branch(std::size_t count, const Search& search);

 private:
  [[nodiscard]] const TrialPtr* known(const std::string& settings) const;
  TrialPtr simulate(Changes changes);

  const BaselineJob& baseline_;
  Count work_left_;
  std::size_t width_;
  const Trials* parent_ = nullptr;
  std::map<std::string, TrialPtr> trials_;
  std::vector<std::string> defects_;
  int simulations_ = 0;
  bool cut_short_ = false;
};

/// Whether the job's tool, if it has one, can make `change` in `trial`.
bool can_write(const BaselineJob& baseline, const Trial& trial, const Change& change);

/// All that the changes set.
Value::Map settings_of(const Changes& changes);
/// The simulation of the job with `settings`, unless they are refused.
std::optional<analysis::Summary> summary_with(const BaselineJob& baseline,
                                              const Value::Map& settings);

}  // namespace shardsim::study
