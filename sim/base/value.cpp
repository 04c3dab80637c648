#include "sim/base/value.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <variant>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"

namespace shardsim {

struct Value::Node {
  /// In the order of Kind.
  using Content = std::variant<std::monostate, bool, std::int64_t, double, std::string, List, Map>;

  template <typename T>
  static Value holding(T content, Where where) {
    Value value;
    value.node_ = std::make_shared<const Node>(Content(std::in_place_type<T>, std::move(content)),
                                               std::move(where));
    return value;
  }

  Node(Content held, Where place) : content(std::move(held)), where(std::move(place)) {}

  Content content;
  Where where;
  std::string written;  ///< Of a real, where it is known.
};

namespace {

using Kind = Value::Kind;

/// Leaves room to add and to round sizes and rates without overflow.
constexpr double largest_quantity = 1e18;

[[noreturn]] void refuse(const Value& value, const std::string& expected) {
  std::string found;
  if (value.is_null()) {
    found = "nothing";
  } else if (value.is_list() || value.is_map()) {
    found = (value.is_list() ? "the list " : "the mapping ") + excerpt(value.to_string());
  } else {
    found = value.kind() == Kind::text ? excerpt(value.as_text()) : value.as_text();
  }
  throw InputError(value.where(), "found {}; expected {}", found, expected);
}

bool is_number(const Value& value) {
  return value.kind() == Kind::integer || value.kind() == Kind::real;
}

std::int64_t as_quantity(const Value& value, std::optional<double> (*parse)(std::string_view),
                         const char* expected) {
  if (!is_number(value) && value.kind() != Kind::text) refuse(value, expected);
  const std::optional<double> amount = parse(value.as_text());
  if (!amount || *amount < 0 || *amount > largest_quantity) refuse(value, expected);
  return std::llround(*amount);
}

void write_json(const Value& value, std::string& json) {
  const char* separator = "";
  if (value.is_list()) {
    json += '[';
    for (const Value& item : value.items()) {
      json += std::exchange(separator, ",");
      write_json(item, json);
    }
    json += ']';
  } else if (value.is_map()) {
    json += '{';
    for (const auto& [key, item] : value.entries()) {
      json += std::exchange(separator, ",") + json_string(key) + ':';
      write_json(item, json);
    }
    json += '}';
  } else if (value.is_null()) {
    json += "null";
  } else {
    const std::string text = value.as_text();
    const bool bare = value.kind() == Kind::real ? parse_real(text).has_value()  // not NaN
                                                 : value.kind() != Kind::text;
    json += bare ? text : json_string(text);
  }
}

auto entry_named(Value::Map& entries, std::string_view key) {
  return std::find_if(entries.begin(), entries.end(),
                      [key](const auto& entry) { return entry.first == key; });
}

}  // namespace

Value Value::null(Where where) { return Node::holding(std::monostate(), std::move(where)); }
Value Value::boolean(bool value, Where where) { return Node::holding(value, std::move(where)); }
Value Value::integer(std::int64_t value, Where where) {
  return Node::holding(value, std::move(where));
}
Value Value::real(double value, Where where) { return Node::holding(value, std::move(where)); }
Value Value::real(double value, Where where, std::string written) {
  auto node = std::make_shared<Node>(Node::Content(value), std::move(where));
  node->written = std::move(written);
  Value real;
  real.node_ = std::move(node);
  return real;
}
Value Value::text(std::string value, Where where) {
  return Node::holding(std::move(value), std::move(where));
}
Value Value::list(List items, Where where) {
  return Node::holding(std::move(items), std::move(where));
}
Value Value::map(Map entries, Where where) {
  return Node::holding(std::move(entries), std::move(where));
}

Kind Value::kind() const { return node_ ? static_cast<Kind>(node_->content.index()) : Kind::null; }

const Where& Value::where() const {
  static const Where nowhere;
  return node_ ? node_->where : nowhere;
}

Value Value::placed(Where where) const {
  if (!node_) return null(std::move(where));
  Value copy;
  copy.node_ = std::make_shared<const Node>(node_->content, std::move(where));
  return copy;
}

bool Value::as_bool() const {
  if (kind() == Kind::boolean) return std::get<bool>(node_->content);
  if (kind() == Kind::text || kind() == Kind::integer) {
    const std::string word = as_text();
    if (word == "0" || word == "1") return word == "1";
    if (const std::optional<bool> flag = parse_bool(word)) return *flag;
  }
  refuse(*this, "true or false");
}

Count Value::as_count(Count min, Count max) const {
  std::optional<Count> count;
  if (kind() == Kind::integer) {
    count = std::get<std::int64_t>(node_->content);
  } else if (kind() == Kind::real || kind() == Kind::text) {
    const std::string word = as_text();
    count = parse_integer(word);
    const std::optional<double> number = count ? std::nullopt : parse_real(word);
    if (number && std::abs(*number) < 0x1p63 && *number == std::floor(*number)) {
      count = static_cast<Count>(*number);
    }
  }
  if (count && *count >= min && *count <= max) return *count;
  refuse(*this, fmt::format("a whole number from {} to {}", min, max));
}

double Value::as_real(double min, double max) const {
  std::optional<double> number;
  if (kind() == Kind::real) number = std::get<double>(node_->content);
  if (kind() == Kind::integer) number = static_cast<double>(std::get<std::int64_t>(node_->content));
  if (kind() == Kind::text) number = parse_real(as_text());
  if (number && *number >= min && *number <= max) return *number;
  refuse(*this, fmt::format("a number from {} to {}", min, max));
}

Bytes Value::as_bytes() const {
  return as_quantity(*this, parse_bytes, "a size such as 512 GiB or 80 GB");
}

Rate Value::as_rate() const {
  return as_quantity(*this, parse_rate, "a rate such as 25.6 GB/s or 400 Gbit/s");
}

std::string Value::as_written() const {
  return node_ && !node_->written.empty() ? node_->written : as_text();
}

std::string Value::as_text() const {
  switch (kind()) {
    case Kind::boolean:
      return std::get<bool>(node_->content) ? "true" : "false";
    case Kind::integer:
      return std::to_string(std::get<std::int64_t>(node_->content));
    case Kind::real:
      return fmt::format("{}", std::get<double>(node_->content));
    case Kind::text:
      return std::get<std::string>(node_->content);
    default:
      refuse(*this, "a name or other text");
  }
}

std::size_t Value::as_choice(const std::vector<std::string_view>& names) const {
  if (is_null() || is_list() || is_map()) refuse(*this, "one of: " + joined(names));
  const std::string written = as_text();
  const std::string_view word = trimmed(written);
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (same_name(word, names[i])) return i;
  }
  // YAML 1.1 tools turn `no` into `false`, and people write either for `none`.
  if (const std::optional<bool> flag = parse_bool(word)) {
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (parse_bool(names[i]) == flag || (!*flag && same_name(names[i], "none"))) return i;
    }
  }
  throw InputError(where(), "unknown value {}; {}", excerpt(word), suggestion(word, names));
}

const Value::List& Value::items() const {
  if (!is_list()) refuse(*this, "a list such as [a, b]");
  return std::get<List>(node_->content);
}

const Value::Map& Value::entries() const {
  if (!is_map()) refuse(*this, "a mapping such as {key: value}");
  return std::get<Map>(node_->content);
}

const Value* Value::find(std::string_view key) const {
  if (is_null()) return nullptr;
  for (const auto& [name, value] : entries()) {
    if (name == key) return &value;
  }
  return nullptr;
}

const Value* Value::find_path(std::string_view path) const {
  if (!is_map()) return nullptr;
  const std::size_t dot = path.find('.');
  const Value* entry = find(path.substr(0, dot));
  return entry && dot != std::string_view::npos ? entry->find_path(path.substr(dot + 1)) : entry;
}

const Value& Value::at(std::string_view key) const {
  if (const Value* value = find(key)) return *value;
  throw InputError(where(), "the key '{}' is missing; add it", key);
}

void Value::allow_only(const std::vector<std::string_view>& keys) const {
  if (is_null()) return;
  for (const auto& [key, value] : entries()) {
    if (std::find(keys.begin(), keys.end(), key) != keys.end()) continue;
    throw InputError(value.where(), "unknown key {}; {}", excerpt(key), suggestion(key, keys));
  }
}

Value Value::with(std::string_view path, Value value) const {
  Map copy = is_map() ? entries() : Map();
  const std::size_t dot = path.find('.');
  const std::string_view key = path.substr(0, dot);
  auto entry = entry_named(copy, key);
  if (entry == copy.end()) entry = copy.emplace(entry, key, Value());
  Where place =
      is_map() ? where() : Where{.source = value.where().source, .line = value.where().line};
  entry->second = dot == std::string_view::npos
                      ? std::move(value)
                      : entry->second.with(path.substr(dot + 1), std::move(value));
  return map(std::move(copy), std::move(place));
}

Value Value::without(std::string_view path) const {
  if (!find_path(path)) return *this;
  Map copy = entries();
  const std::size_t dot = path.find('.');
  const auto entry = entry_named(copy, path.substr(0, dot));
  if (dot == std::string_view::npos) {
    copy.erase(entry);
  } else {
    entry->second = entry->second.without(path.substr(dot + 1));
  }
  return map(std::move(copy), where());
}

std::string Value::to_string() const {
  std::string json;
  write_json(*this, json);
  return json;
}

bool Value::operator==(const Value& other) const {
  if (node_ == other.node_) return true;
  if (kind() != other.kind()) {
    return is_number(*this) && is_number(other) && as_text() == other.as_text();
  }
  if (is_null()) return true;
  if (!is_map()) return node_->content == other.node_->content;
  const Map& mine = entries();
  if (mine.size() != other.entries().size()) return false;
  for (std::size_t i = 0; i < mine.size(); ++i) {
    const auto& beside = other.entries()[i];
    const Value* theirs =
        beside.first == mine[i].first ? &beside.second : other.find(mine[i].first);
    if (!theirs || !(*theirs == mine[i].second)) return false;
  }
  return true;
}

}  // namespace shardsim
