#pragma once

#include <string_view>
#include <vector>

#include "sim/base/library.hpp"

namespace shardsim::input {

struct PresetText {
  PresetKind kind;
  std::string_view name;
  std::string_view text;
};

/// The files of models/, topologies/ and tables/, sorted by name. cmake/embed_presets.cmake
/// writes this.
const std::vector<PresetText>& preset_texts();

/// models/catalogue.jsonl, likewise.
std::string_view catalogue_text();

}  // namespace shardsim::input
