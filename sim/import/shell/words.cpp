#include "sim/import/shell/words.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/import/shell/arithmetic.hpp"

namespace shardsim::importers {
namespace {

constexpr int deepest_expansion = 8;
/// Marks where a word falls into several: between an array's items, and at the blanks of a
/// variable that is not in quotes.
constexpr char field_break = '\x1f';
constexpr std::string_view unknown_output = "$(...)";

constexpr std::string_view quotes = "\"'";

}  // namespace

WordReader::WordReader(std::string_view text, Shell& shell, int depth)
    : rest_(text), shell_(shell), depth_(depth) {
  spend(text.size());
  if (depth > deepest_expansion) {
    throw InputError(shell.where, "expansions nest over the limit of {} levels; write them out",
                     deepest_expansion);
  }
}

bool WordReader::at_any(std::string_view letters) const {
  return !done() && letters.find(rest_.front()) != std::string_view::npos;
}

std::string_view WordReader::take(std::size_t length) {
  const std::string_view taken = rest_.substr(0, length);
  rest_.remove_prefix(taken.size());
  return taken;
}

bool WordReader::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  take(text.size());
  return true;
}

bool WordReader::skip_keyword(std::string_view word) {
  if (!rest_.starts_with(word)) return false;
  const std::string_view next = rest_.substr(word.size(), 1);
  if (next.find_first_not_of(" \t\n;&|") == 0) return false;
  take(word.size());
  skip_blanks();
  return true;
}

void WordReader::spend(std::size_t bytes) {
  if (static_cast<Bytes>(bytes) > max_command_bytes) {
    throw InputError(
        shell_.where,
        "the script, or a variable in it, is over the limit of {} KiB; give the command alone",
        max_command_bytes / KiB);
  }
  shell_.spent += static_cast<Bytes>(bytes);
  if (shell_.spent > max_expanded_bytes) {
    throw InputError(
        shell_.where,
        "the script's variables expand to over the limit of {} MiB; give the command alone",
        max_expanded_bytes / MiB);
  }
}

/// A backslash, PowerShell's backtick or cmd's caret at the end of a line. Pasting leaves blanks
/// after it, and YAML's folding turns the line end itself into one.
bool WordReader::skip_continuation(bool between_words) {
  if (!at_any("\\`^")) return false;
  const std::size_t end = std::min(rest_.find_first_not_of(" \t", 1), rest_.size());
  const std::string_view after = rest_.substr(end);
  const bool folded = end > 1 && (after.starts_with("--") || between_words);
  if (!after.empty() && !after.starts_with('\n') && !folded) return false;
  take(after.starts_with('\n') ? end + 1 : 1);
  return true;
}

void WordReader::skip_blanks() {
  while (skip(" ") || skip("\t") || skip_continuation(true)) {
  }
}

std::string WordReader::read_text(std::string_view also_ends) {
  std::string text = read_word(also_ends);
  std::replace(text.begin(), text.end(), field_break, ' ');
  return text;
}

std::string WordReader::read_value() {
  if (!skip("(")) return read_text();
  std::string items;
  for (skip_blanks(); !done() && !skip(")"); skip_blanks()) {
    if (at_any("#")) take(rest_.find('\n'));
    items += field_break + read_word(")");
    if (at_any("\n;&|<>")) take(1);
  }
  return items;
}

void WordReader::read_fields(std::vector<std::string>& words) {
  const bool says_nothing = rest_.starts_with("\"\"") || rest_.starts_with("''");
  const std::string word = read_word();
  for (const std::string_view field : split(word, field_break)) {
    if (!field.empty() || says_nothing) words.emplace_back(field);
  }
}

std::string WordReader::read_word(std::string_view also_ends) {
  std::string word;
  while (!done() && !at_any(" \t\n;&|<>") && !at_any(also_ends)) {
    if (skip_continuation(false)) continue;
    // Word processors curl quotes.
    if (skip("'")) {
      word += read_quoted("'");
    } else if (skip("\"")) {
      word += read_quoted("\"");
    } else if (skip("\u201c")) {
      word += read_quoted("\u201d");
    } else if (skip("\u2018")) {
      word += read_quoted("\u2019");
    } else if (skip("`")) {
      word += output_of(take(rest_.find_first_of("`\n"))).value_or(std::string(unknown_output));
      skip("`");
    } else if (skip("$")) {
      for (const char c : read_expansion()) {
        word += c == ' ' || c == '\t' || c == '\n' ? field_break : c;
      }
    } else {
      skip("\\");
      word += take(1);
    }
  }
  return word;
}

std::string WordReader::read_quoted(std::string_view closing) {
  const bool literal = closing == "'";
  std::string text;
  while (!skip(closing)) {
    if (done()) throw InputError(shell_.where, "a quote is never closed; add {}", closing);
    if (!literal && skip("\\\n")) continue;
    if (!literal && skip("$")) {
      text += read_expansion();
    } else {
      const std::string_view letter = take(1);
      text += !literal && letter == "\\" && at_any("\"\\$`") ? take(1) : letter;
    }
  }
  return text;
}

std::string WordReader::read_expanded(std::string_view dropped) {
  std::string text;
  while (!done()) {
    if (skip("$")) {
      text += read_expansion();
    } else if (at_any(dropped)) {
      take(1);
    } else {
      text += take(1);
    }
  }
  return text;
}

/// What follows a `$`.
std::string WordReader::read_expansion() {
  const std::string_view written = take(at_any("({[")  ? bracketed_length()
                                        : at_any("@*") ? 1
                                                       : leading_name(rest_).size());
  if (std::optional<std::string> value = value_of(written)) {
    spend(value->size());
    return *std::move(value);
  }
  const bool one_word = written.find_first_of(" \t\n") == std::string_view::npos;
  return one_word ? '$' + std::string(written) : std::string(unknown_output);
}

std::optional<std::string> WordReader::result_of(std::string_view formula) {
  const std::string sum = WordReader(formula, shell_, depth_ + 1).read_expanded("\"'\\");
  for (std::string_view terms = sum; !terms.empty();) {
    const std::string_view name = leading_name(terms);
    note_use(name);
    terms.remove_prefix(std::max<std::size_t>(name.size(), 1));
  }
  const std::optional<Count> result = evaluate_arithmetic(sum, shell_.variables);
  return result ? std::optional(std::to_string(*result)) : std::nullopt;
}

/// Of the commands that only compute: `expr`, `echo ... | bc`, and a comment.
std::optional<std::string> WordReader::output_of(std::string_view command) {
  command = trimmed(command);
  if (command.starts_with('#')) return "";
  if (command.starts_with("expr ")) return result_of(command.substr(5));
  const std::size_t pipe = command.rfind('|');
  if (command.starts_with("echo ") && pipe != std::string_view::npos &&
      trimmed(command.substr(pipe + 1)) == "bc")
    return result_of(command.substr(5, pipe - 5));
  return std::nullopt;
}

/// Of NAME, {NAME}, {NAME[@]}, {NAME:-default}, ((arithmetic)), [arithmetic] and (command). The
/// script has no arguments.
std::optional<std::string> WordReader::value_of(std::string_view written) {
  const auto inside = [written] { return written.substr(1, written.size() - 2); };
  if (written.starts_with("((") && written.ends_with("))")) return result_of(written);
  if (written.starts_with('[') && written.ends_with(']')) return result_of(inside());
  if (written.starts_with('(') && written.ends_with(')')) return output_of(inside());
  if (written.starts_with('{') && written.ends_with('}'))
    written = written.substr(1, written.size() - 2);
  if (written.starts_with('@') || written == "*") return "";
  const std::string_view name = leading_name(written);
  std::string_view suffix = written.substr(name.size());
  if (suffix.starts_with(':')) suffix.remove_prefix(1);
  const bool has_default = suffix.starts_with('-') || suffix.starts_with('=');
  if (!has_default && !suffix.empty() && suffix != "[@]" && suffix != "[*]") return std::nullopt;
  note_use(name);
  const auto known = shell_.variables.find(name);
  if (known != shell_.variables.end() && !(has_default && known->second.empty()))
    return known->second;
  if (!has_default) return std::nullopt;
  std::string fallback = WordReader(suffix.substr(1), shell_, depth_ + 1).read_expanded(quotes);
  if (suffix.starts_with('=')) shell_.variables[std::string(name)] = fallback;
  return fallback;
}

void WordReader::note_use(std::string_view name) {
  if (shell_.branches.guesses().contains(std::string(name))) shell_.guesses_used.emplace(name);
}

std::size_t WordReader::bracketed_length() const {
  int depth = 0;
  for (std::size_t i = 0; i < rest_.size(); ++i) {
    if (rest_[i] == '(' || rest_[i] == '{' || rest_[i] == '[') ++depth;
    if ((rest_[i] == ')' || rest_[i] == '}' || rest_[i] == ']') && --depth == 0) return i + 1;
  }
  return rest_.size();
}

}  // namespace shardsim::importers
