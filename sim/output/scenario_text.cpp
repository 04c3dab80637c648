// yaml-cpp's emitter cannot be used here: it writes the text "5e8" or "true" without quotes.
#include "sim/output/scenario_text.hpp"

#include <algorithm>
#include <cctype>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"

namespace shardsim::output {
namespace {

constexpr std::size_t comment_column = 44, longest_flow = 72;

/// Unquoted only where no YAML reader, of version 1.1 or 1.2, would take it for anything else.
std::string scalar(const std::string& text) {
  const auto is_safe = [](unsigned char c) {
    return std::isalnum(c) || c == ' ' || c == '_' || c == '-' || c == '.' || c == '/';
  };
  const bool has_word =
      std::any_of(text.begin(), text.end(), [](unsigned char c) { return std::isalpha(c); });
  const bool plain = has_word && std::all_of(text.begin(), text.end(), is_safe) &&
                     text.find_first_of(" -.") != 0 && !text.ends_with(' ') &&
                     !text.starts_with("0x") && !text.starts_with("0o") &&
                     !text.starts_with("0b") && !parse_bool(text) && !parse_real(text) &&
                     !same_name(text, "null");
  return plain ? text : json_string(text);
}

std::string flow(const Value& value) {
  std::string parts;
  const auto add = [&parts](const std::string& part) {
    parts += parts.empty() ? part : ", " + part;
  };
  if (value.is_list()) {
    for (const Value& item : value.items()) add(flow(item));
    return '[' + parts + ']';
  }
  if (value.is_map()) {
    for (const auto& [key, item] : value.entries()) add(scalar(key) + ": " + flow(item));
    return '{' + parts + '}';
  }
  return value.kind() == Value::Kind::text ? scalar(value.as_text()) : value.to_string();
}

std::string origin(const Where& where) {
  if (!where.source) return "default";
  Where shown = where;
  if (!where.imported) shown.key.clear();
  std::string text = shown.describe();
  std::replace_if(text.begin(), text.end(), [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

class Writer {
 public:
  explicit Writer(bool provenance) : provenance_(provenance) {}

  void entries(const Value& map, const std::string& path, std::size_t indent) {
    for (const auto& [key, value] : map.entries()) {
      const std::string name = path + key;
      std::string line = std::string(indent, ' ') + scalar(key) + ':';
      const std::string inline_form = flow(value);
      const bool is_group = is_key_group(name) && value.is_map() && !value.entries().empty();
      const bool is_long = (value.is_map() || value.is_list()) && inline_form.size() > longest_flow;
      if (!is_group && !is_long) line += ' ' + inline_form;
      if (provenance_ && is_key(name) && !is_group) {
        line.resize(std::max(line.size() + 2, comment_column), ' ');
        line += "# " + origin(value.where());
      }
      text += line + '\n';
      if (is_group || is_long) block(value, name + '.', indent + 2);
    }
  }

  std::string text;

 private:
  void block(const Value& value, const std::string& path, std::size_t indent) {
    if (value.is_map()) {
      entries(value, path, indent);
      return;
    }
    for (const Value& item : value.items())
      text += std::string(indent, ' ') + "- " + flow(item) + '\n';
  }

  bool provenance_;
};

}  // namespace

std::string scenario_yaml(const Value& document, bool provenance) {
  Writer writer(provenance);
  writer.entries(document, "", 0);
  return writer.text;
}

}  // namespace shardsim::output
