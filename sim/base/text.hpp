// Comparing and quoting the words that users type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace shardsim {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
/// The parts between separators, untrimmed; empty text has one empty part.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string joined(const std::vector<std::string_view>& parts, std::string_view separator = ", ");

/// Equal but for letter case, and for `-` against `_`.
bool same_name(std::string_view a, std::string_view b);

/// Insertions, deletions, substitutions and swaps of neighbours, whatever the letter case.
std::size_t edit_distance(std::string_view a, std::string_view b);
/// The candidate that `word` is most likely a slip for; empty when none is close.
std::string_view nearest_name(std::string_view word, const std::vector<std::string_view>& names);
/// "did you mean 'x'?" when a name is close, otherwise "expected one of: a, b, c".
std::string suggestion(std::string_view word, const std::vector<std::string_view>& names);

/// `name` in lower case, with `_` for `-`.
std::string canonical_key(std::string_view name);

/// Whether `written` is so near to `name` that, among keys that are not all known, it is more
/// likely a typing mistake than another key.
bool is_slip_for(std::string_view written, std::string_view name);

/// A JSON string, which is also a YAML one.
std::string json_string(std::string_view text);
/// One argument of a shell command, in quotes if it needs them.
std::string shell_word(std::string_view text);
/// With a space for each control character, so that a terminal shows it as one plain line.
std::string printable(std::string_view text);
/// Text for an error message: in single quotes, cut short, and without control characters.
std::string excerpt(std::string_view text);

}  // namespace shardsim
