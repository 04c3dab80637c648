#include "sim/input/import/shell.hpp"

#include <algorithm>
#include <cctype>

namespace shardsim::input {
namespace {

bool is_name_letter(unsigned char c) { return std::isalnum(c) || c == '_'; }

class Scanner {
 public:
  Scanner(std::string_view text, const Where& where) : rest_(text), where_(where) {
    spend(text.size());
  }

  [[nodiscard]] bool done() const { return rest_.empty(); }

  /// Reads up to the next `;`, `&`, `|` or line end.
  void read_command() {
    command.words.clear();
    for (skip_blanks(); !done(); skip_blanks()) {
      if (rest_.front() == '#') {
        rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size()));
      } else if (at_any(";&|\n")) {
        rest_.remove_prefix(1);
        return;
      } else if (at_any("<>")) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of("<>&"), rest_.size()));
        skip_blanks();
        read_word();
      } else {
        std::string word = read_word();
        const bool names_a_stream = at_any("<>") && (word == "1" || word == "2");
        if (!names_a_stream) add(std::move(word));
      }
    }
  }

  ShellCommand command;

 private:
  [[nodiscard]] bool at_any(std::string_view letters) const {
    return !done() && letters.find(rest_.front()) != std::string_view::npos;
  }

  char next() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void spend(std::size_t bytes) {
    spent_ += static_cast<Bytes>(bytes);
    if (spent_ > max_command_bytes) {
      throw InputError(where_, "the command is over the limit of {} KiB; shorten it",
                       max_command_bytes / KiB);
    }
  }

  /// A backslash, or PowerShell's backtick, at the end of a line. Pasting leaves blanks after it,
  /// and YAML's folding turns the line end itself into one.
  bool skip_continuation() {
    if (!at_any("\\`")) return false;
    const std::size_t end = std::min(rest_.find_first_not_of(" \t", 1), rest_.size());
    const std::string_view after = rest_.substr(end);
    if (!after.empty() && !after.starts_with('\n') && !(end > 1 && after.starts_with("--")))
      return false;
    rest_.remove_prefix(after.starts_with('\n') ? end + 1 : 1);
    return true;
  }

  void skip_blanks() {
    while (skip(" ") || skip("\t") || skip_continuation()) {
    }
  }

  std::string read_word() {
    std::string word;
    while (!done() && !at_any(" \t\n;&|<>")) {
      if (skip_continuation()) continue;
      // Word processors curl quotes.
      if (skip("'")) {
        read_quoted("'", word);
      } else if (skip("\"")) {
        read_quoted("\"", word);
      } else if (skip("\u201c")) {
        read_quoted("\u201d", word);
      } else if (skip("$")) {
        word += read_expansion();
      } else {
        skip("\\");
        word += next();
      }
    }
    return word;
  }

  void read_quoted(std::string_view closing, std::string& word) {
    const bool literal = closing == "'";
    while (!skip(closing)) {
      if (done()) throw InputError(where_, "a quote is never closed; add {}", closing);
      if (!literal && skip("\\\n")) continue;
      const char letter = next();
      if (!literal && letter == '$') {
        word += read_expansion();
      } else {
        word += !literal && letter == '\\' && at_any("\"\\$`") ? next() : letter;
      }
    }
  }

  /// What follows a `$`: NAME, {NAME}, {NAME:-default}, or a (command), which is kept as text.
  std::string read_expansion() {
    std::size_t length =
        std::find_if_not(rest_.begin(), rest_.end(), is_name_letter) - rest_.begin();
    if (at_any("({")) length = bracketed_length();
    const std::string_view written = rest_.substr(0, length);
    rest_.remove_prefix(length);
    const bool braced = written.starts_with('{') && written.ends_with('}');
    const std::string_view inner = braced ? written.substr(1, length - 2) : written;
    const std::size_t colon = inner.find(":-");
    const auto known = command.variables.find(std::string(inner.substr(0, colon)));
    if (known != command.variables.end()) {
      spend(known->second.size());
      return known->second;
    }
    if (braced && colon != std::string_view::npos) return std::string(inner.substr(colon + 2));
    return '$' + std::string(written);
  }

  [[nodiscard]] std::size_t bracketed_length() const {
    int depth = 0;
    for (std::size_t i = 0; i < rest_.size(); ++i) {
      if (rest_[i] == '(' || rest_[i] == '{') ++depth;
      if ((rest_[i] == ')' || rest_[i] == '}') && --depth == 0) return i + 1;
    }
    return rest_.size();
  }

  void add(std::string word) {
    const auto name_end = std::find_if_not(word.begin(), word.end(), is_name_letter);
    const bool assigns = name_end != word.begin() && name_end != word.end() && *name_end == '=';
    if (command.words.empty() && (word == "export" || word == "env")) return;
    if (command.words.empty() && assigns) {
      command.variables[std::string(word.begin(), name_end)] =
          std::string(name_end + 1, word.end());
    } else {
      command.words.push_back(std::move(word));
    }
  }

  std::string_view rest_;
  const Where& where_;
  Bytes spent_ = 0;
};

}  // namespace

ShellCommand find_command(std::string_view text, const Where& where,
                          bool (*wanted)(const std::vector<std::string>& words)) {
  Scanner scanner(text, where);
  while (!scanner.done()) {
    scanner.read_command();
    if (wanted(scanner.command.words)) return scanner.command;
  }
  return {};
}

}  // namespace shardsim::input
