#include <array>

#include "sim/base/text.hpp"
#include "sim/input/catalogue.hpp"
#include "sim/input/scenario/reference.hpp"
#include "sim/report/json.hpp"
#include "tools/cli/command.hpp"

namespace shardsim::cli {
namespace {

constexpr std::size_t page_width = 96;

std::string in_columns(const std::vector<std::string>& names) {
  std::size_t width = 0;
  for (const std::string& name : names) width = std::max(width, name.size());
  const std::size_t columns = std::max<std::size_t>(1, page_width / (width + 2));
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const bool ends_line = i % columns == columns - 1 || i + 1 == names.size();
    text += ends_line ? fmt::format("  {}\n", names[i]) : fmt::format("  {:<{}}", names[i], width);
  }
  return text;
}

Exit list(const Arguments& arguments) {
  const std::vector<std::string_view> kinds{"models", "machines", "gpus", "ids", "keys", "schema"};
  constexpr std::array presets{PresetKind::model, PresetKind::topology, PresetKind::gpu};
  const std::string_view only =
      arguments.has("KIND") ? kinds[arguments.value("KIND").as_choice(kinds)] : "";
  const bool json = arguments.has("--json");
  if (only == "keys" || only == "schema") {
    print(only == "keys" && !json ? key_reference()
                                  : report::to_json(scenario_schema(), true) + '\n');
    return Exit::success;
  }
  if (only == "ids") {
    Value::List ids;
    for (const std::string_view id : input::catalogue_ids())
      ids.push_back(Value::text(std::string(id)));
    print((json ? report::to_json(Value().with("ids", Value::list(std::move(ids))), true)
                : joined(input::catalogue_ids(), "\n")) +
          '\n');
    return Exit::success;
  }
  Value listing;
  std::string text;
  for (std::size_t i = 0; i < presets.size(); ++i) {
    if (!only.empty() && only != kinds[i]) continue;
    const std::vector<std::string> names = arguments.library().names(presets[i]);
    Value::List items;
    for (const std::string& name : names) items.push_back(Value::text(name));
    listing = listing.with(kinds[i], Value::list(std::move(items)));
    text += fmt::format("{}{}:\n{}", text.empty() ? "" : "\n", kinds[i], in_columns(names));
  }
  print(json ? report::to_json(listing, true) + '\n' : text);
  return Exit::success;
}

}  // namespace

Command list_command() {
  return {.name = "list",
          .summary = "List the built-in models, machines and GPUs, or the keys of a scenario",
          .example = "shardsim list\nshardsim list schema",
          .options = {{"KIND", "",
                       "models, ids (of Hugging Face models), machines, gpus, keys, or schema for "
                       "their JSON Schema"},
                      {"--json", "", "Print JSON"}},
          .run = list};
}

}  // namespace shardsim::cli
