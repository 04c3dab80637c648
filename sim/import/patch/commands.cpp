#include "sim/import/patch/commands.hpp"

#include "sim/base/text.hpp"
#include "sim/import/launchers/launch.hpp"
#include "sim/import/shell/spans.hpp"

namespace shardsim::importers {
namespace {

std::optional<OptionSpan> span_of(const std::string& script, const Launch& launch,
                                  const Value& option) {
  return find_option(script, option.where().key, option.is_null() ? "" : option.as_text(),
                     launch.end);
}

/// With its line, if it has one to itself.
void erase_option(std::string& script, const OptionSpan& span) {
  const std::size_t start = line_start(script, span.begin);
  const std::size_t end = std::min(script.find('\n', span.end), script.size());
  const std::string_view before =
      trimmed(std::string_view(script).substr(start, span.begin - start));
  const std::string_view after = trimmed(std::string_view(script).substr(span.end, end - span.end));
  if (before.empty() && after == "\\") {
    script.erase(start, end + 1 - start);
    return;
  }
  std::size_t from = script.find_last_not_of(" \t", span.begin - 1) + 1;
  // The last line of a command takes the backslash before it along.
  if (before.empty() && after.empty() && start >= 2 && script[start - 2] == '\\')
    from = script.find_last_not_of(" \t", start - 3) + 1;
  script.erase(from, span.end - from);
}

/// In front of the last option of its kind, which keeps it inside any array or string that holds
/// the options. It gets a line of its own if that one has.
void insert_option(std::string& script, const Launch& launch, const std::string& option) {
  const Value::Map& others =
      (option.starts_with('-') ? launch.arguments : launch.overrides).entries();
  for (std::size_t i = others.size(); i-- > 0;) {
    const auto span = span_of(script, launch, others[i].second);
    if (!span) continue;
    const std::size_t start = line_start(script, span->begin);
    const std::string indent = script.substr(start, span->begin - start);
    const bool is_continued =
        start >= 2 && trimmed(std::string_view(script).substr(0, start - 1)).ends_with('\\');
    const bool starts_line = trimmed(indent).empty();
    const std::string gap = starts_line ? (is_continued ? " \\\n" : "\n") + indent : " ";
    script.insert(span->begin, option + gap);
    return;
  }
  const std::string_view command = std::string_view(script).substr(0, launch.end);
  const std::size_t end = std::min(command.find(" #", launch.begin), command.size());
  script.insert(command.substr(0, end).find_last_not_of(" \t") + 1, ' ' + option);
}

}  // namespace

std::string with_option(std::string script, const std::string& name,
                        const std::optional<std::string>& words) {
  const Launch launch = parse_launch(Value::text(script));
  const bool is_flag = name.starts_with('-');
  std::optional<OptionSpan> span;
  for (const auto& [key, value] : (is_flag ? launch.arguments : launch.overrides).entries())
    if (value.where().key == name) span = span_of(script, launch, value);
  if (!words) {
    if (span && span->begin > 0) erase_option(script, *span);
    return script;
  }
  const std::string value = words->empty() ? "" : shell_word(*words);
  const std::string joint = value.empty() ? "" : is_flag ? " " : "=";
  if (!span) {
    insert_option(script, launch, name + joint + value);
  } else if (span->value_begin == span->end || value.empty()) {
    script.replace(span->begin, span->end - span->begin, name + joint + value);
  } else {
    script.replace(span->value_begin, span->end - span->value_begin, value);
  }
  return script;
}

std::string with_variable(std::string script, const std::string& name, const std::string& value) {
  const Launch launch = parse_launch(Value::text(script));
  const bool is_list = name.ends_with("ALLOC_CONF");
  Value old = launch.variables.get(lower_case(name));
  if (is_list && launch.variables.find("pytorch_alloc_conf"))
    old = launch.variables.at("pytorch_alloc_conf");
  const auto span = old.is_null() ? std::nullopt : span_of(script, launch, old);
  if (!span) {
    const std::size_t start = line_start(script, launch.begin);
    const std::string indent = script.substr(start, script.find_first_not_of(" \t", start) - start);
    return script.insert(start, fmt::format("{}export {}={}\n", indent, name, shell_word(value)));
  }
  const std::string before = is_list ? old.as_text() : "";
  std::vector<std::string_view> items = split(before, ',');
  std::erase_if(items, [&](std::string_view item) {
    return item.empty() || split(item, ':').front() == split(value, ':').front();
  });
  items.emplace_back(value);
  return script.replace(span->value_begin, span->end - span->value_begin,
                        shell_word(joined(items, ",")));
}

}  // namespace shardsim::importers
