#include "sim/import/patch/documents.hpp"

#include <algorithm>
#include <optional>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"
#include "sim/import/shell/spans.hpp"

namespace shardsim::importers {
namespace {

constexpr auto npos = std::string_view::npos;

std::size_t line_end(std::string_view text, std::size_t at) {
  return std::min(text.find('\n', at), text.size());
}

/// Past blanks, line ends, comments and `---`.
std::size_t next_token(std::string_view text, std::size_t at) {
  while ((at = std::min(text.find_first_not_of(" \t\n", at), text.size())) < text.size()) {
    const std::string_view rest = text.substr(at);
    if (!rest.starts_with('#') && !rest.starts_with("//") && !rest.starts_with("---")) break;
    at = line_end(text, at);
  }
  return at;
}

std::size_t end_of_quoted(std::string_view text, std::size_t at) {
  const char quote = text[at];
  for (++at; at < text.size() && text[at] != quote; ++at)
    if (quote == '"' && text[at] == '\\') ++at;
  return std::min(at + 1, text.size());
}

/// Of a scalar or a bracketed value that starts at `at`. `stops` also end a plain scalar.
std::size_t end_of_value(std::string_view text, std::size_t at, std::string_view stops) {
  if (at >= text.size()) return text.size();
  if (text[at] == '"' || text[at] == '\'') return end_of_quoted(text, at);
  if (text[at] == '{' || text[at] == '[') {
    for (int depth = 0; (at = next_token(text, at)) < text.size();) {
      if (text[at] == '{' || text[at] == '[') ++depth;
      if ((text[at] == '}' || text[at] == ']') && --depth == 0) return at + 1;
      at = text[at] == '"' || text[at] == '\'' ? end_of_quoted(text, at) : at + 1;
    }
    return at;
  }
  const std::string_view line = text.substr(at, line_end(text, at) - at);
  if (line.starts_with('#')) return at;
  const std::size_t length =
      std::min({line.find_first_of(stops), line.find(" #"), line.find("\t#")});
  return at + trimmed(line.substr(0, length)).size();
}

struct Member {
  std::string name;
  std::size_t begin = 0, after_colon = 0, value_begin = 0, end = 0;
};

/// A mapping in the text.
struct Mapping {
  bool is_flow = false;
  std::size_t begin = 0;
  std::vector<Member> members;
};

std::optional<Member> member_at(std::string_view text, std::size_t at) {
  const bool is_quoted = text[at] == '"' || text[at] == '\'';
  const std::size_t colon = text.find(':', is_quoted ? end_of_quoted(text, at) : at);
  if (colon >= line_end(text, at) || text[at] == '-' || text[at] == '[') return std::nullopt;
  std::string_view name = trimmed(text.substr(at, colon - at));
  if (is_quoted && name.size() > 1) name = name.substr(1, name.size() - 2);
  return Member{canonical_key(name), at, colon + 1};
}

Mapping flow_mapping(std::string_view text, std::size_t open) {
  Mapping mapping{true, open};
  for (std::size_t at = next_token(text, open + 1); at < text.size() && text[at] != '}';) {
    std::optional<Member> member = member_at(text, at);
    if (!member) break;
    member->value_begin = next_token(text, member->after_colon);
    member->end = end_of_value(text, member->value_begin, ",}");
    mapping.members.push_back(*member);
    at = next_token(text, member->end);
    if (at < text.size() && text[at] == ',') at = next_token(text, at + 1);
  }
  return mapping;
}

/// A member's value goes on over the lines that are indented further, or are items of a list.
Mapping block_mapping(std::string_view text, std::size_t first, std::size_t limit) {
  Mapping mapping{false, first};
  const std::size_t indent = first - line_start(text, first);
  for (std::size_t at = first; at < limit;) {
    std::optional<Member> member = member_at(text, at);
    if (!member) break;
    member->value_begin = std::min(text.find_first_not_of(" \t", member->after_colon), text.size());
    member->end = end_of_value(text, member->value_begin, "");
    for (at = next_token(text, line_end(text, member->end));
         at < limit && (at - line_start(text, at) > indent || text[at] == '-' || text[at] == ']');
         at = next_token(text, line_end(text, at))) {
      member->end = line_end(text, at);
    }
    mapping.members.push_back(*member);
  }
  return mapping;
}

Mapping mapping_from(std::string_view text, std::size_t at, std::size_t limit) {
  at = next_token(text, at);
  if (at >= limit) return {false, at};
  return text[at] == '{' ? flow_mapping(text, at) : block_mapping(text, at, limit);
}

std::string json_words(const Value& value) {
  if (!value.is_map()) return value.to_string();
  std::string text;
  for (const auto& [key, item] : value.entries())
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", json_string(key), json_words(item));
  return '{' + text + '}';
}

class YamlEditor {
 public:
  explicit YamlEditor(std::string text) : text_(std::move(text)) {
    const Mapping top = mapping_from(text_, 0, text_.size());
    is_json_ = top.is_flow && (top.members.empty() || text_[top.members.front().begin] == '"');
  }

  std::string with(std::string_view path, const Value& value) && {
    set(mapping_from(text_, 0, text_.size()), path, value);
    return std::move(text_);
  }

 private:
  [[nodiscard]] std::string words(const Value& value) const {
    return is_json_ ? json_words(value) : yaml_words(value);
  }

  /// A key may be dotted itself, and FSDP's may have their prefix or not.
  void set(const Mapping& mapping, std::string_view path, const Value& value) {
    const auto bare = [](std::string_view name) {
      return name.substr(name.starts_with("fsdp_") ? 5 : 0);
    };
    const std::string wanted = canonical_key(path);
    const bool is_nested = mapping.begin != next_token(text_, 0);
    for (auto member = mapping.members.rbegin(); member != mapping.members.rend(); ++member) {
      if (member->name == wanted || (is_nested && bare(member->name) == bare(wanted)))
        return value.is_null() ? remove(mapping, *member) : replace(*member, value);
      if (!wanted.starts_with(member->name + '.')) continue;
      const std::string_view rest = path.substr(member->name.size() + 1);
      const Mapping inner = mapping_from(text_, member->value_begin, member->end);
      if (inner.is_flow || !inner.members.empty()) return set(inner, rest, value);
      if (!value.is_null()) replace(*member, Value().with(rest, value));
      return;
    }
    if (!value.is_null()) append(mapping, path, value);
  }

  void replace(const Member& member, const Value& value) {
    const std::string old = text_.substr(member.value_begin, member.end - member.value_begin);
    std::string fresh = words(value);
    if (value.kind() == Value::Kind::boolean && (old == "True" || old == "False"))
      fresh = value.as_bool() ? "True" : "False";
    const bool is_inline = !old.empty() && old[0] != '\n' && old[0] != '#';
    if (is_inline) {
      text_.replace(member.value_begin, old.size(), fresh);
    } else {
      text_.replace(member.after_colon, old.empty() ? 0 : member.end - member.after_colon,
                    ' ' + fresh);
    }
  }

  void remove(const Mapping& mapping, const Member& member) {
    const std::size_t position = &member - mapping.members.data();
    if (!mapping.is_flow) {
      const std::size_t start = line_start(text_, member.begin);
      text_.erase(start, line_end(text_, member.end) + 1 - start);
    } else if (position + 1 < mapping.members.size()) {
      text_.erase(member.begin, mapping.members[position + 1].begin - member.begin);
    } else {
      const std::size_t start = position > 0 ? mapping.members[position - 1].end : member.begin;
      text_.erase(start, member.end - start);
    }
  }

  void append(const Mapping& mapping, std::string_view path, const Value& value) {
    const std::size_t dot = path.find('.');
    const std::string key(path.substr(0, dot));
    const Value whole = dot == npos ? value : Value().with(path.substr(dot + 1), value);
    const std::size_t last = mapping.members.empty() ? mapping.begin : mapping.members.back().begin;
    const std::string indent =
        text_.substr(line_start(text_, last), last - line_start(text_, last));
    if (mapping.is_flow) {
      const std::string entry = (is_json_ ? json_string(key) : key) + ": " + words(whole);
      if (mapping.members.empty()) {
        text_.insert(mapping.begin + 1, entry);
      } else {
        text_.insert(mapping.members.back().end,
                     (trimmed(indent).empty() ? ",\n" + indent : ", ") + entry);
      }
      return;
    }
    const std::string lines = block_lines(indent, key, whole);
    if (mapping.members.empty()) {
      text_ += lines.substr(text_.empty() || text_.ends_with('\n') ? 1 : 0) + '\n';
    } else {
      text_.insert(line_end(text_, mapping.members.back().end), lines);
    }
  }

  /// Each line with a line end in front.
  [[nodiscard]] std::string block_lines(const std::string& indent, const std::string& key,
                                        const Value& value) const {
    std::string lines = '\n' + indent + key + ':';
    if (!value.is_map() || value.entries().empty()) return lines + ' ' + words(value);
    const bool has_tabs = text_.find("\n\t") != npos;
    for (const auto& [name, item] : value.entries())
      lines += block_lines(indent + (has_tabs ? "\t" : "  "), name, item);
    return lines;
  }

  std::string text_;
  bool is_json_ = false;
};

}  // namespace

std::string yaml_words(const Value& value) {
  std::string text;
  if (value.is_list()) {
    for (const Value& item : value.items()) text += (text.empty() ? "" : ", ") + yaml_words(item);
    return '[' + text + ']';
  }
  if (value.is_map()) {
    for (const auto& [key, item] : value.entries())
      text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", key, yaml_words(item));
    return '{' + text + '}';
  }
  if (value.kind() != Value::Kind::text) return value.to_string();
  text = value.as_text();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./ ").find(static_cast<char>(c)) != npos;
  };
  const bool needs_quotes = text.empty() || !std::ranges::all_of(text, is_plain) ||
                            parse_real(text) || parse_bool(text) || same_name(text, "null") ||
                            text[0] == '-';
  return needs_quotes ? json_string(text) : text;
}

std::string with_yaml_value(std::string text, std::string_view path, const Value& value) {
  return YamlEditor(std::move(text)).with(path, value);
}

std::string with_toml_value(std::string text, std::string_view path, const Value& value) {
  const std::size_t dot = path.rfind('.');
  const std::string_view table = dot == npos ? "" : path.substr(0, dot);
  const std::string entry = fmt::format("{} = {}", path.substr(dot + 1), value.to_string());
  std::string section;
  std::optional<std::size_t> table_end;
  for (std::size_t at = next_token(text, 0); at < text.size();) {
    std::size_t end = line_end(text, at);
    const std::size_t equals = text.find('=', at);
    if (text[at] == '[') {
      section = trimmed(
          std::string_view(text).substr(at + 1, std::min(text.find(']', at), end) - at - 1));
    } else if (equals < end) {
      const std::string_view key = trimmed(std::string_view(text).substr(at, equals - at));
      const std::size_t begin = next_token(text, equals + 1);
      end = end_of_value(text, begin, "#");
      if (same_name(fmt::format("{}{}{}", section, section.empty() ? "" : ".", key), path)) {
        return value.is_null() ? text.erase(at, line_end(text, end) + 1 - at)
                               : text.replace(begin, end - begin, value.to_string());
      }
    }
    if (same_name(section, table)) table_end = line_end(text, end);
    at = next_token(text, line_end(text, end));
  }
  if (value.is_null()) return text;
  if (table_end) return text.insert(*table_end, '\n' + entry);
  if (table.empty()) return entry + '\n' + text;
  return fmt::format("{}{}\n[{}]\n{}\n", text, text.ends_with('\n') ? "" : "\n", table, entry);
}

}  // namespace shardsim::importers
