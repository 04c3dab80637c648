#include "sim/report/yaml.hpp"

#include <algorithm>
#include <cctype>

#include <yaml-cpp/yaml.h>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/input/scenario/key_index.hpp"

namespace shardsim::report {
namespace {

constexpr std::size_t comment_column = 44, longest_flow = 72;

/// Whether every YAML reader, of version 1.1 or 1.2, takes this for text without quotes. The
/// emitter quotes only what YAML's syntax requires, and would leave "5e8" and "no" bare.
bool reads_as_text(const std::string& text) {
  const auto is_safe = [](unsigned char c) {
    return std::isalnum(c) || c == ' ' || c == '_' || c == '-' || c == '.' || c == '/';
  };
  const bool has_word =
      std::any_of(text.begin(), text.end(), [](unsigned char c) { return std::isalpha(c); });
  return has_word && std::all_of(text.begin(), text.end(), is_safe) &&
         text.find_first_of(" -.") != 0 && !text.ends_with(' ') && !text.starts_with("0x") &&
         !text.starts_with("0o") && !text.starts_with("0b") && !parse_bool(text) &&
         !parse_real(text) && !same_name(text, "null");
}

void emit_text(YAML::Emitter& out, const std::string& text) {
  if (!reads_as_text(text)) out << YAML::DoubleQuoted;
  out << text;
}

/// On one line.
void emit_flow(YAML::Emitter& out, const Value& value) {
  if (value.is_list()) {
    out << YAML::Flow << YAML::BeginSeq;
    for (const Value& item : value.items()) emit_flow(out, item);
    out << YAML::EndSeq;
  } else if (value.is_map()) {
    out << YAML::Flow << YAML::BeginMap;
    for (const auto& [key, item] : value.entries()) {
      emit_text(out, key);
      emit_flow(out, item);
    }
    out << YAML::EndMap;
  } else if (value.is_null()) {
    out << YAML::LowerNull << YAML::Null;
  } else if (value.kind() == Value::Kind::text) {
    emit_text(out, value.as_text());
  } else {
    out << value.to_string();
  }
}

bool fits_one_line(const Value& value) {
  if (!value.is_map() && !value.is_list()) return true;
  YAML::Emitter line;
  emit_flow(line, value);
  return line.size() <= longest_flow;
}

std::string origin(const Where& where) {
  if (!where.source) return "default";
  Where shown = where;
  if (!where.imported) shown.key.clear();
  return printable(shown.describe());
}

/// `pending` counts what the emitter has yet to write on the line: the colon after a key.
void emit_origin(YAML::Emitter& out, const Value& value, std::size_t pending = 0) {
  const std::string_view written(out.c_str(), out.size());
  const std::size_t column = written.size() - (written.rfind('\n') + 1) + pending;
  out.SetPreCommentIndent(std::max(column + 2, comment_column) - column);
  out << YAML::Comment(origin(value.where()));
}

/// One key on each line. `path` is the dotted name of `map`, with its final dot.
void emit_block(YAML::Emitter& out, const Value& map, const std::string& path, bool provenance) {
  out << YAML::Block << YAML::BeginMap;
  for (const auto& [key, value] : map.entries()) {
    const std::string name = path + key;
    const bool is_group = is_key_group(name) && value.is_map() && !value.entries().empty();
    const bool has_origin = provenance && is_key(name) && !is_group;
    emit_text(out, key);
    if (!is_group && fits_one_line(value)) {
      emit_flow(out, value);
      if (has_origin) emit_origin(out, value);
      continue;
    }
    if (has_origin) emit_origin(out, value, 1);
    if (value.is_map()) {
      emit_block(out, value, name + '.', provenance);
      continue;
    }
    out << YAML::Block << YAML::BeginSeq;
    for (const Value& item : value.items()) emit_flow(out, item);
    out << YAML::EndSeq;
  }
  out << YAML::EndMap;
}

}  // namespace

std::string scenario_yaml(const Value& document, bool provenance) {
  YAML::Emitter out;
  emit_block(out, document, "", provenance);
  ensure(out.good(), "a document can be written as YAML");
  return std::string(out.c_str(), out.size()) + '\n';
}

}  // namespace shardsim::report
