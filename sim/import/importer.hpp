// An importer reads the arguments of one training tool, and writes advice in that tool's words.
//
// Each is one file under recipes/ and one line of registry.cpp. docs/architecture.md shows how to
// add one.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sim/import/launchers/launch.hpp"
#include "sim/import/translation.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::importers {

struct Importer {
  std::string_view name;  ///< As messages call the tool, such as "LLaMA-Factory".
  /// Whether the command starts this tool. `arguments` are the script's, with any recipe file's.
  bool (*recognises)(const Launch& launch, const Value& arguments);
  void (*translate)(const Launch& launch, const Value& arguments, Translation& into);
  /// What to write in this tool to give `key` this value in `job`. Nothing where the job is not
  /// this tool's, and an empty text where there is nothing to write. It may be null.
  std::optional<std::string> (*spell)(std::string_view key, const std::string& value,
                                      const Scenario& job) = nullptr;
};

/// The first importer that recognises the command. Trainer's takes any that the others leave.
const Importer& importer_for(const Launch& launch, const Value& arguments);

/// What a user writes in their own tools to give `key` this value in `job`, such as
/// "per_device_train_batch_size=4". Empty if there is nothing to write.
std::string spell(const std::string& key, const Value& setting, const Scenario& job);

}  // namespace shardsim::importers
