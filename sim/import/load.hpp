// One scenario document from everything that a user gave.
#pragma once

#include <string_view>

#include "sim/base/library.hpp"
#include "sim/import/configuration_files.hpp"

namespace shardsim::importers {

/// From the weakest to the strongest. Any may be null.
struct ScenarioSources {
  Value document;
  /// As the scenario keys of the same names take them: a name, a path, a mapping or a command.
  Value accelerate, deepspeed, launch, model, cluster;
  Value requirements;   ///< The path of a list of installed packages.
  Value::Map settings;  ///< Dotted keys, in the order in which they are set.
  /// The path of a scenario, a recipe or a launch script, in place of `document`.
  std::string file;
  FileTexts texts;     ///< These stand in for the files at their paths.
  Value fallback_gpu;  ///< For a job that names no cluster.
};

struct Translation;

/// The sources with every file read once, ready to give a document for any further settings.
class LoadedScenario {
 public:
  /// `library` must outlive this. Throws InputError.
  LoadedScenario(const ScenarioSources& sources, const Library& library);

  /// The sources merged, with `point` set over them and the imports fitted to the result. It is
  /// for `read_scenario`, and keeps any `sweep` block. Throws InputError.
  [[nodiscard]] Value document(const Value::Map& point = {}) const;
  [[nodiscard]] bool has_imports() const { return imports_ != nullptr; }
  /// Null without imports.
  [[nodiscard]] const Translation* imports() const { return imports_.get(); }
  /// With the document of `file`, and the text of every file that was read.
  [[nodiscard]] const ScenarioSources& sources() const { return sources_; }
  [[nodiscard]] const Library& library() const { return *library_; }

 private:
  const Library* library_;
  ScenarioSources sources_;
  Value merged_;         ///< The scenario and what the imports state.
  Value::Map settings_;  ///< Those that `merged_` does not hold yet.
  std::shared_ptr<const Translation> imports_;
};

inline Value load_scenario(const ScenarioSources& sources, const Library& library) {
  return LoadedScenario(sources, library).document();
}

/// KEY=VALUE as `flag` takes it; VALUE is YAML.
std::pair<std::string, Value> parse_setting(std::string_view text, const std::string& flag);

}  // namespace shardsim::importers
