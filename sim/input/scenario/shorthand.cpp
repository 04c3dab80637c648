#include "sim/input/scenario/shorthand.hpp"

#include "sim/base/text.hpp"
#include "sim/frameworks/registry.hpp"
#include "sim/scenario/keys.hpp"

namespace shardsim {
namespace {

std::vector<NamedStrategy> named_strategies() {
  std::vector<NamedStrategy> all{{"auto", {}}};
  for (const FrameworkSpec* spec : frameworks::all()) {
    if (spec->named_strategies == nullptr) continue;
    for (NamedStrategy& named : spec->named_strategies()) {
      named.settings.insert(named.settings.begin(), {keys::framework, spec->name});
      all.push_back(std::move(named));
    }
  }
  // A framework's own name means just that framework, unless Lightning has taken the name.
  for (const FrameworkSpec* spec : frameworks::all()) {
    if (std::ranges::count(all, spec->name, &NamedStrategy::name) > 0) continue;
    all.push_back({std::string(spec->name), {{keys::framework, spec->name}}});
  }
  return all;
}

Value strategy_named(const Value& name) {
  static const std::vector<NamedStrategy> strategies = named_strategies();
  std::vector<std::string_view> names;
  names.reserve(strategies.size());
  for (const NamedStrategy& strategy : strategies) names.push_back(strategy.name);
  Where place = name.where();
  place.imported = true;
  Value strategy = Value::map({}, name.where());
  for (const auto& [key, text] : strategies[name.as_choice(names)].settings) {
    strategy = strategy.with(key.substr(key.find('.') + 1), Value::text(std::string(text), place));
  }
  return strategy;
}

Value allocator_settings(const Value& conf) {
  std::string text = conf.as_text();
  Value::Map settings;
  constexpr std::string_view by_size = "roundup_power2_divisions:[";
  if (const std::size_t at = text.find(by_size); at != std::string::npos) {
    const std::size_t length = std::min(text.find(']', at), text.size()) + 1 - at;
    settings.emplace_back("roundup_power2_divisions_by_size",
                          Value::text(text.substr(at, length), conf.where()));
    text.erase(at, length);
  }
  for (const std::string_view setting : split(text, ',')) {
    if (trimmed(setting).empty()) continue;
    const std::vector<std::string_view> parts = split(setting, ':');
    if (parts.size() != 2) {
      throw InputError(conf.where(),
                       "found {}; expected one name:value, as in max_split_size_mb:128",
                       excerpt(setting));
    }
    settings.emplace_back(trimmed(parts[0]),
                          Value::text(std::string(trimmed(parts[1])), conf.where()));
  }
  return Value::map(std::move(settings), conf.where());
}

Value no_offload(const Value& word) {
  if (same_name(word.as_text(), "none")) return Value::map({}, word.where());
  throw InputError(word.where(),
                   "found {}; say what goes where, as in {{optimizer: cpu, params: cpu}}",
                   excerpt(word.as_text()));
}

using Expansion = Value (*)(const Value&);

Expansion expansion_of(std::string_view group) {
  if (group == "cluster") return [](const Value& name) { return Value().with("machine", name); };
  if (group == "cluster.network")
    return [](const Value& kind) { return Value().with("kind", kind); };
  if (group == "strategy") return strategy_named;
  if (group == "strategy.offload") return no_offload;
  return group == "allocator" ? allocator_settings : nullptr;
}

}  // namespace

Value expand_shorthand(std::string_view group, const Value& value) {
  const bool is_topology =
      group == "cluster" && (value.find_path("node") || value.find_path("node_types"));
  const Expansion expand =
      value.kind() == Value::Kind::text || is_topology ? expansion_of(group) : nullptr;
  return expand ? expand(value) : value;
}

bool has_shorthand(std::string_view group) { return expansion_of(group) != nullptr; }

}  // namespace shardsim
