#include "sim/import/job_file.hpp"

#include <algorithm>
#include <optional>

#include "sim/base/text.hpp"
#include "sim/import/launchers/launch.hpp"
#include "sim/import/translate.hpp"
#include "sim/input/file.hpp"
#include "sim/input/yaml.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim::importers {
namespace {

std::optional<Value> yaml_mapping(const std::string& text, const std::string& source) {
  try {
    std::vector<Where> repeated;
    Value document = input::parse_yaml(text, source, &repeated);
    // A command with a colon in it parses as a mapping too.
    const auto is_command = [](const auto& entry) {
      return entry.first.find(' ') != std::string::npos;
    };
    if (document.is_map() && std::ranges::none_of(document.entries(), is_command)) return document;
  } catch (const InputError&) {
    return std::nullopt;
  }
  return std::nullopt;
}

/// Recipes have a `model` and a `deepspeed` too, so those tell nothing.
bool has_scenario_key(const Value& document) {
  return std::ranges::any_of(document.entries(), [](const auto& entry) {
    const Value group = Value::text(std::string(split(entry.first, '.').front()));
    return says_any(group, {"workload", "strategy", "cluster", "software", "allocator", "sweep",
                            keys::launch, keys::recipe, keys::accelerate});
  });
}

}  // namespace

Value scenario_in_file(const std::string& text, const std::string& path, const Library& library) {
  const std::string source = input::source_name(path);
  Where place = input::place_of(source);
  const auto importing = [&](Key key) {
    return Value::map({{key, Value::text(path.substr(path.rfind('/') + 1), place)}}, place);
  };
  if (const std::optional<Value> document = yaml_mapping(text, source)) {
    if (!has_scenario_key(*document)) {
      if (document->find("distributed_type")) return importing(keys::accelerate);
      if (document->find("zero_optimization")) return importing(keys::deepspeed);
      if (is_recipe(*document, library)) return importing(keys::recipe);
    }
  } else if (is_toml(text, source)) {
    return importing(keys::recipe);
  } else if (!names_configuration(path) && (text.starts_with("#!") || holds_launch(text, place))) {
    place.line = 1;
    return Value::map({{keys::launch, Value::text(text, place)}}, place);
  }
  return input::parse_yaml(text, source);
}

}  // namespace shardsim::importers
