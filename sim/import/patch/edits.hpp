// Where a scenario's setting goes in the user's own files, and in which words.
//
// For a LLaMA-Factory recipe, `workload.loss = fused_linear` is the edit
// {document, "recipe.yaml", "enable_liger_kernel", true}. The tools' tables hold the words.
#pragma once

#include <optional>

#include "sim/import/load.hpp"
#include "sim/import/tool.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::importers {

struct Edit {
  enum class Kind : std::uint8_t {
    new_file,  ///< It starts as `value`.
    document,  ///< `name` is a dotted key of the file.
    option,    ///< Of the launch command. An empty text is a bare switch.
    variable,
    scenario  ///< A scenario key, for the scenario's file or for `--set`.
  };
  Kind kind = Kind::scenario;
  std::string path, name;
  Value value;  ///< Null removes it.

  bool operator==(const Edit&) const = default;
};
using Edits = std::vector<Edit>;

/// The job as it is to be.
struct ChangedJob {
  const Scenario& scenario;
  Count global_batch = 0;
};

/// Whether a flag sets `key`, so that no file can change it.
bool is_set_by_flag(std::string_view key, const ScenarioSources& sources);

/// Nothing where the job's tool has no way to say it. `imports` may be null.
std::optional<Edits> edits_for(const std::string& key, const Value& value, const ChangedJob& job,
                               const ScenarioSources& sources, const Translation* imports,
                               const Library& library);

}  // namespace shardsim::importers
