#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/base/value.hpp"

namespace shardsim {

/// The kinds of document that a scenario can name.
enum class PresetKind : std::uint8_t {
  model,      ///< models/NAME.yaml
  topology,   ///< topologies/NAME.yaml
  gpu,        ///< topologies/gpus/NAME.yaml
  constants,  ///< topologies/constants/NAME.yaml
  table,      ///< tables/NAME.yaml
  tool        ///< tables/tools/NAME.yaml
};

/// The source of a preset's values is this followed by its name.
inline constexpr std::string_view preset_source = "preset ";

/// The name of the preset that `document` is, or nothing.
inline std::string_view preset_name(const Value& document) {
  const Where& where = document.where();
  const bool is_preset =
      where.source && where.source->starts_with(preset_source) && where.key.empty();
  return is_preset ? std::string_view(*where.source).substr(preset_source.size()) : "";
}

/// The source of a model's values in models/catalogue.jsonl is this followed by its id.
inline constexpr std::string_view catalogue_source = "catalogue entry ";

/// Finds presets and files for the folders that may not read them. Safe to share between threads.
class Library {
 public:
  virtual ~Library() = default;

  [[nodiscard]] virtual std::vector<std::string> names(PresetKind kind) const = 0;
  /// Letter case does not matter.
  [[nodiscard]] virtual std::optional<Value> preset(PresetKind kind,
                                                    std::string_view name) const = 0;
  /// The document that `reference` stands for: itself when it is a mapping, otherwise a preset, or
  /// a path relative to the file that holds the reference. Throws InputError when there is none.
  [[nodiscard]] virtual Value resolve(PresetKind kind, const Value& reference) const = 0;
  /// The graph that the tracer makes of a `request` (tools/python/shardsim/tracing/request.py).
  /// Throws InputError, which starts with `unknown` and is laid at its place.
  [[nodiscard]] virtual Value traced(const Value& request, const Value& unknown) const = 0;
};

}  // namespace shardsim
