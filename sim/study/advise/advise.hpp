// What to change in a job so that it fits, or runs faster. docs/studies.md describes the search.
#pragma once

#include <string>
#include <vector>

#include "sim/analysis/summary.hpp"
#include "sim/import/patch/writer.hpp"

namespace shardsim::study {

/// One part of a suggestion.
struct SuggestedChange {
  std::string words;      ///< "checkpoint every layer"
  std::string native;     ///< The same in the framework's own option names.
  std::string numerics;   ///< How it alters the arithmetic beyond rounding; empty if it does not.
  bool rewrites = false;  ///< It takes changes to the model's code, not only to its configuration.
};

/// Changes to a job, and the simulation of the job with them.
struct Suggestion {
  std::vector<SuggestedChange> remedies;
  Value::Map set;  ///< Dotted keys, for `--set`.
  analysis::Summary summary;
  Value::Map asked;  ///< `set` without what merely comes along in the user's tool.

  [[nodiscard]] bool alters_numerics() const;
  [[nodiscard]] bool changes_hardware() const;
  /// The remedies' words in one line.
  [[nodiscard]] std::string words() const;
};

struct Advice {
  analysis::Summary job;  ///< As it stands.
  Count global_batch = 0;
  /// They fit on the same cluster at the same global batch, in the order in which to try them.
  std::vector<Suggestion> suggestions;
  /// What people try first, where that alone does not fit or is no faster.
  std::vector<Suggestion> unhelpful;
  /// Clusters on which the job fits; only where every suggestion alters the numerics, if any.
  std::vector<Suggestion> hardware;
  /// Inference without DDP; and where there is `hardware`, training adapters only.
  std::vector<Suggestion> other_jobs;
  std::vector<std::string> warnings;  ///< Of the search itself.
  int simulations = 0;
  bool cut_short = false;  ///< The search ran out of work before it ran out of ideas.
};

/// Both searches do a fixed amount of work, so the answer is the same on every computer.
enum class Effort : std::uint8_t {
  quick,  ///< At most three suggestions for a job that fails, and nothing else.
  full
};

/// Throws InputError.
Advice advise(const importers::LoadedScenario& job, Effort effort = Effort::full);

/// The changes to the user's files that make suggestion `number`, counted from 1 as `to_value`
/// lists them. Throws InputError.
importers::Patch patch_for(const importers::LoadedScenario& job, const Advice& advice,
                           const Value& number);

/// What `advise --json` prints: the suggestions, or where there is none, the hardware.
Value to_value(const Advice& advice);

}  // namespace shardsim::study
