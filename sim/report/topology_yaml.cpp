#include "sim/report/topology_yaml.hpp"

#include "sim/base/text.hpp"
#include "sim/report/yaml.hpp"

namespace shardsim::report {
namespace {

std::string prefixed(std::string_view lines, std::string_view prefix) {
  if (lines.ends_with('\n')) lines.remove_suffix(1);
  std::string text;
  for (const std::string_view line : split(lines, '\n')) {
    text += fmt::format("{}{}\n", line.empty() ? trimmed(prefix) : prefix, line);
  }
  return text;
}

std::string entries(const Value& map, const std::map<std::string, std::string>& assumptions) {
  std::string text;
  for (const auto& [key, value] : map.entries()) {
    if (const auto found = assumptions.find(key); found != assumptions.end())
      text += fmt::format("# ASSUMED: {}\n", found->second);
    text += key == "node" ? "node:\n" + prefixed(entries(value, assumptions), "  ")
                          : scenario_yaml(Value::map({{key, value}}));
  }
  return text;
}

}  // namespace

std::string topology_yaml(const Value& document, std::string_view heading,
                          const std::map<std::string, std::string>& assumptions) {
  return prefixed(heading, "# ") + entries(document, assumptions);
}

}  // namespace shardsim::report
