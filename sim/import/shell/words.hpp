// The words of a shell script, with quotes removed and variables expanded.
#pragma once

#include <optional>
#include <set>

#include "sim/import/shell/branches.hpp"
#include "sim/import/shell/shell.hpp"

namespace shardsim::importers {

/// What a text shares with those inside it.
struct Shell {
  const Where& where;
  ShellVariables variables;
  Branches branches;
  /// The variables expanded since this was last cleared whose values are guesses.
  std::set<std::string> guesses_used;
  Bytes spent = 0;
};

class WordReader {
 public:
  /// `depth` counts the texts that this one lies inside.
  WordReader(std::string_view text, Shell& shell, int depth);

  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool at_any(std::string_view letters) const;
  std::string_view take(std::size_t length);
  bool skip(std::string_view text);
  /// The same for a whole word, and the blanks after it.
  bool skip_keyword(std::string_view word);
  void skip_blanks();

  /// One word, which does not fall into several.
  std::string read_text(std::string_view also_ends = {});
  /// One word, as the several that its variables may make it.
  void read_fields(std::vector<std::string>& words);
  /// What follows the `=` of an assignment: a word, or an array.
  std::string read_value();
  /// The rest of the text with its variables expanded, and without any of the letters `dropped`.
  std::string read_expanded(std::string_view dropped);
  /// Counts a text against the limits.
  void spend(std::size_t bytes);

 private:
  bool skip_continuation(bool between_words);
  std::string read_word(std::string_view also_ends = {});
  std::string read_quoted(std::string_view closing);
  std::string read_expansion();
  std::optional<std::string> value_of(std::string_view written);
  std::optional<std::string> result_of(std::string_view formula);
  std::optional<std::string> output_of(std::string_view command);
  void note_use(std::string_view name);
  [[nodiscard]] std::size_t bracketed_length() const;

  std::string_view rest_;
  Shell& shell_;
  int depth_;
};

}  // namespace shardsim::importers
