#include "sim/import/shell/spans.hpp"

#include <algorithm>

namespace shardsim::importers {
namespace {

constexpr auto nowhere = std::string_view::npos;

bool is_one_of(char c, std::string_view letters) { return letters.find(c) != nowhere; }

/// A quote that does not start the word, and a bracket that it did not open, belong to the string
/// or the array that holds the option.
std::size_t end_of_word(std::string_view text, std::size_t at) {
  if (at < text.size() && is_one_of(text[at], "\"'`"))
    return std::min(text.find(text[at], at + 1), text.size() - 1) + 1;
  for (int depth = 0; at < text.size(); ++at) {
    if (is_one_of(text[at], "({[")) ++depth;
    if (is_one_of(text[at], ")}]") && --depth < 0) break;
    if (text[at] == '\n' || (depth == 0 && is_one_of(text[at], " \t\"'\\;&|>"))) break;
  }
  return at;
}

OptionSpan span_from(std::string_view text, std::size_t begin, std::size_t name_end) {
  if (text.substr(name_end).starts_with('='))
    return {begin, name_end + 1, end_of_word(text, name_end + 1)};
  const std::size_t next = std::min(text.find_first_not_of(" \t", name_end), text.size());
  const std::string_view after = text.substr(next);
  const bool closes_string = after.size() > 1 && is_one_of(after[0], "\"'") && after[1] == '\n';
  const bool has_value = next > name_end && !after.empty() && !after.starts_with("--") &&
                         !after.starts_with("2>") && !is_one_of(after[0], "\n\\#;&|>)") &&
                         !closes_string;
  return has_value ? OptionSpan{begin, next, end_of_word(text, next)}
                   : OptionSpan{begin, name_end, name_end};
}

}  // namespace

std::size_t line_start(std::string_view text, std::size_t position) {
  return position == 0 ? 0 : text.rfind('\n', position - 1) + 1;
}

std::optional<OptionSpan> find_option(std::string_view text, std::string_view name,
                                      std::string_view value, std::size_t limit) {
  std::optional<OptionSpan> last;
  if (name.empty()) return last;
  for (std::size_t at = text.substr(0, limit).rfind(name); at != nowhere;
       at = at == 0 ? nowhere : text.rfind(name, at - 1)) {
    const std::size_t name_end = at + name.size();
    if (at > 0 && !is_one_of(text[at - 1], " \t\n\"'(")) continue;
    const std::string_view ends = name.starts_with('-') ? " \t\n=\"'\\);" : "=";
    if (name_end < text.size() && !is_one_of(text[name_end], ends)) continue;
    const std::size_t start = line_start(text, at);
    const std::string_view before = text.substr(start, at - start);
    if (before.starts_with('#') || before.find(" #") != nowhere || before.find("\t#") != nowhere)
      continue;
    const OptionSpan span = span_from(text, at, name_end);
    if (text.substr(span.value_begin, span.end - span.value_begin) == value) return span;
    if (!last) last = span;
  }
  return last;
}

}  // namespace shardsim::importers
