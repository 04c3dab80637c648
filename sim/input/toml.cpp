#include "sim/input/toml.hpp"

#include <algorithm>
#include <charconv>

// The parser asserts on some malformed keys that it then goes on to refuse.
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include "sim/base/text.hpp"
#include "sim/input/document_builder.hpp"
#include "sim/input/file.hpp"
#include "sim/input/yaml.hpp"

namespace shardsim::input {
namespace {

/// Each dot of a key nests a table, and toml++ frees tables recursively.
constexpr int most_dots_in_a_line = 500;

/// toml++ 3.3 has undefined behaviour on some letters beyond ASCII outside a string
/// (is_non_ascii_horizontal_whitespace), so it gets each such byte as this mark and two hex digits.
constexpr std::string_view byte_mark = "~!~";

std::string with_marked_bytes(std::string_view text) {
  std::string marked;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    marked += byte < 0x80 ? std::string(1, c) : fmt::format("{}{:02x}", byte_mark, byte);
  }
  return marked;
}

std::string with_restored_bytes(std::string_view marked) {
  std::string text;
  for (std::size_t at = 0; at < marked.size(); ++at) {
    const std::size_t digits = at + byte_mark.size();
    auto byte = static_cast<unsigned char>(marked[at]);
    if (marked.substr(at).starts_with(byte_mark) && digits + 2 <= marked.size()) {
      const char* first = &marked[digits];
      if (std::from_chars(first, first + 2, byte, 16).ec == std::errc()) at = digits + 1;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

int line_of(const toml::source_region& region) { return static_cast<int>(region.begin.line) - 1; }

void add_node(const toml::node& node, DocumentBuilder& builder) {
  const int line = line_of(node.source());
  if (const toml::table* table = node.as_table()) {
    builder.open(Value::Kind::map, line);
    for (const auto& [key, value] : *table) {
      builder.key(with_restored_bytes(key.str()), line_of(key.source()));
      add_node(value, builder);
    }
    builder.close();
  } else if (const toml::array* array = node.as_array()) {
    builder.open(Value::Kind::list, line);
    for (const toml::node& item : *array) add_node(item, builder);
    builder.close();
  } else if (const auto* flag = node.as_boolean()) {
    builder.scalar(Value::boolean(flag->get(), builder.next_place(line)));
  } else if (const auto* whole = node.as_integer()) {
    builder.scalar(Value::integer(whole->get(), builder.next_place(line)));
  } else if (const auto* number = node.as_floating_point()) {
    builder.scalar(Value::real(number->get(), builder.next_place(line)));
  } else {
    builder.scalar(Value::text(with_restored_bytes(node.value_or(std::string("a date"))),
                               builder.next_place(line)));
  }
}

}  // namespace

Value parse_toml(std::string_view text, const std::string& source) {
  Where place = place_of(source);
  check_length(text, max_yaml_bytes, source);
  for (const std::string_view line : split(text, '\n')) {
    ++place.line;
    if (std::ranges::count(line, '.') > most_dots_in_a_line)
      throw InputError(place, "the line is over the limit of {} dots; split it",
                       most_dots_in_a_line);
  }
  place.line = 1;
  DocumentBuilder builder(place);
  try {
    add_node(toml::parse(with_marked_bytes(text)), builder);
  } catch (const toml::parse_error& error) {
    throw InputError(builder.place_at(line_of(error.source())),
                     "not valid TOML: {}; check the quotes and brackets", error.description());
  }
  return builder.document();
}

}  // namespace shardsim::input
