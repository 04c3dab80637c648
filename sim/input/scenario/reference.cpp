#include "sim/input/scenario/reference.hpp"

#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"
#include "sim/input/scenario/key_table.hpp"
#include "sim/input/scenario/shorthand.hpp"

namespace shardsim {
namespace {

std::string default_text(const KeyDescription& key) {
  if (!key.fallback.empty()) return std::string(key.fallback);
  const Value& value = key.default_value;
  if (value.is_null()) return "none";
  return '`' + (value.is_list() ? value.to_string() : value.as_text()) + '`';
}

Value key_schema(const KeyDescription& key) {
  std::string description(key.meaning);
  if (!key.condition.empty()) description += fmt::format(" Applies only {}.", key.condition);
  if (!key.fallback.empty()) description += fmt::format(" Default: {}.", key.fallback);
  const Value schema = key.schema.with("description", Value::text(description));
  return key.default_value.is_null() ? schema : schema.with("default", key.default_value);
}

/// Gives `name` its schema, inside those of its groups. A group may also be a shorthand's word.
Value with_property(Value root, std::string_view name, const Value& schema) {
  std::string path = "properties.";
  const std::vector<std::string_view> parts = split(name, '.');
  for (std::size_t i = 0; i + 1 < parts.size(); ++i) {
    path += parts[i];
    const std::string_view group = name.substr(0, parts[i].data() + parts[i].size() - name.data());
    if (!root.find_path(path)) {
      Value types = Value::text("object");
      if (has_shorthand(group)) types = Value::list({types, Value::text("string")});
      root = root.with(path + ".type", types);
    }
    root = root.with(path + ".additionalProperties", Value::boolean(false));
    path += ".properties.";
  }
  return root.with(path + std::string(parts.back()), schema);
}

/// What a schema allows, in words.
std::string values_text(const Value& schema) {
  if (const Value* title = schema.find("title")) return title->as_text();
  std::vector<std::string> parts;
  const auto listed = [&parts](std::string_view separator) {
    return joined({parts.begin(), parts.end()}, separator);
  };
  if (const Value* alternatives = schema.find("anyOf")) {
    for (const Value& alternative : alternatives->items())
      parts.push_back(values_text(alternative));
    return listed("; ");
  }
  if (const Value* names = schema.find("enum")) {
    for (const Value& name : names->items()) parts.push_back('`' + name.as_text() + '`');
    return listed(", ");
  }
  if (const Value* properties = schema.find("properties")) {
    for (const auto& property : properties->entries()) parts.push_back(property.first);
    return "`{" + listed(", ") + "}`";
  }
  if (const Value* items = schema.find("items")) return "a list of " + values_text(*items);
  if (const Value* least = schema.find("minimum")) {
    const Value& most = schema.at("maximum");
    if (*least == most) return most.as_text();
    const double bound = most.as_real(0, 1e19);
    return fmt::format("{} to {}", least->as_text(),
                       bound < 1e9 ? most.as_text() : fmt::format("{:g}", bound));
  }
  const std::string type = schema.at("type").as_text();
  if (type == "boolean") return "`true`, `false`";
  return type == "object" ? "a mapping" : type == "array" ? "a list" : "text";
}

std::string_view section_of(std::string_view name) {
  if (name.starts_with("strategy.options.")) return "strategy.options";
  return name.substr(0, name.find('.') == std::string_view::npos ? 0 : name.find('.'));
}

std::string unmodelled_reference() {
  std::string text = "\n### Options without a model\n\n| Key | What happens |\n|---|---|\n";
  for (const UnmodelledKey& key : unmodelled_keys()) {
    std::string outcome = "a warning";
    if (!key.harmless.empty()) outcome += fmt::format(" unless it is `{}`", key.harmless);
    if (!key.instead.empty()) outcome += fmt::format(" that points to `{}`", key.instead);
    if (key.harmless == "any") outcome = "nothing: it cannot affect memory or time";
    text += fmt::format("| `{}` | {} |\n", key.name, outcome);
  }
  return text;
}

}  // namespace

Value scenario_schema() {
  Value schema = Value::map({{"$schema", Value::text("http://json-schema.org/draft-07/schema#")},
                             {"title", Value::text("shardsim scenario")},
                             {"type", Value::text("object")},
                             {"additionalProperties", Value::boolean(false)}});
  for (const KeyDescription& key : key_descriptions()) {
    schema = with_property(schema, key.name, key_schema(key));
  }
  for (const UnmodelledKey& key : unmodelled_keys()) {
    schema =
        with_property(schema, key.name, Value().with("description", Value::text("Not modelled.")));
  }
  return schema;
}

std::string key_reference() {
  std::string text;
  std::string_view section = "none yet";
  for (const KeyDescription& key : key_descriptions()) {
    if (section_of(key.name) != section) {
      section = section_of(key.name);
      text += section.empty() ? "### Top level\n" : fmt::format("\n### `{}`\n", section);
      text += "\n| Key | Values | Default | Meaning |\n|---|---|---|---|\n";
    }
    text += fmt::format("| `{}` | {} | {} | {}{} |\n",
                        key.name.substr(section.empty() ? 0 : section.size() + 1),
                        values_text(key.schema), default_text(key), key.meaning,
                        key.condition.empty() ? "" : fmt::format(" Only {}.", key.condition));
  }
  return text + unmodelled_reference();
}

}  // namespace shardsim
