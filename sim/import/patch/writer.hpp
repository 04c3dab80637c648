// Writes changes to a job into the user's own files.
//
//   const JobWriter writer(job);
//   const ScenarioSources changed = writer.written(settings, goal);
//   LoadedScenario(changed, library).document();   // What the changed files say.
//   writer.patch(changed).diff;
#pragma once

#include "sim/import/patch/edits.hpp"

namespace shardsim::importers {

struct Patch {
  std::string diff;
  // What no file of the user's can hold:
  std::string command;  ///< The launch command, if it was given as text and changes.
  Value::Map settings;  ///< For `--set`.
};

class JobWriter {
 public:
  /// `job` must outlive this.
  explicit JobWriter(const LoadedScenario& job) : job_(&job), sources_(job.sources()) {}

  /// Whether the job is a known tool's, which limits what can be changed.
  [[nodiscard]] bool has_tool() const;
  /// The same for the job with further settings, as if given by `--set`.
  [[nodiscard]] JobWriter with_flags(const Value::Map& settings) const;

  /// The job's sources with the settings written in. Those that its tool lacks are left out.
  [[nodiscard]] ScenarioSources written(const Value::Map& settings, const ChangedJob& job) const;
  /// What that writes, such as "enable_liger_kernel: true". Empty for nothing.
  [[nodiscard]] std::string words(const Value::Map& settings, const ChangedJob& job) const;

  /// Whether the files alone hold all that `written` changed.
  [[nodiscard]] bool is_all_in_files(const ScenarioSources& changed) const;
  /// Throws InputError.
  [[nodiscard]] Patch patch(const ScenarioSources& changed) const;

 private:
  [[nodiscard]] Edits edits(const Value::Map& settings, const ChangedJob& job) const;

  const LoadedScenario* job_;
  ScenarioSources sources_;
};

}  // namespace shardsim::importers
