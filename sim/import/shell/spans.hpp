// Where an option is written in a script's text, for messages to name its line and for patches to
// change it.
#pragma once

#include <optional>
#include <string_view>

namespace shardsim::importers {

struct OptionSpan {
  std::size_t begin = 0;  ///< Of its name.
  /// Of its first value. Both are the name's end where it has none.
  std::size_t value_begin = 0, end = 0;
};

/// The last place before `limit`, outside comments, where `name` stands as `--name value`,
/// `--name=value` or `name=value`. One that has `value` is preferred.
std::optional<OptionSpan> find_option(std::string_view text, std::string_view name,
                                      std::string_view value, std::size_t limit);

/// The start of the line that holds `position`.
std::size_t line_start(std::string_view text, std::size_t position);

}  // namespace shardsim::importers
