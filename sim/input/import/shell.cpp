#include "sim/input/import/shell.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/input/import/shell_arithmetic.hpp"
#include "sim/input/words.hpp"

namespace shardsim::input {
namespace {

constexpr std::size_t most_commands = 16;
constexpr int deepest_expansion = 8;
/// Marks where a word falls into several: between an array's items, and at the blanks of a
/// variable that is not in quotes.
constexpr char field_break = '\x1f';
constexpr std::string_view unknown_output = "$(...)";

/// What a text shares with those inside it.
struct Shell {
  const Where& where;
  bool (*wanted)(const std::vector<std::string>& words);
  ShellVariables variables;
  std::vector<ShellCommand> found;
  Bytes spent = 0;
};

/// The text that `bash -c` or `eval` would read in its turn.
std::optional<std::string> inner_script(const std::vector<std::string>& words) {
  if (!words.empty() && words[0] == "eval") return joined({words.begin() + 1, words.end()}, " ");
  for (std::size_t i = 0; i + 2 < words.size(); ++i) {
    const std::string_view program = split(words[i], '/').back();
    const bool takes_text = words[i + 1] == "-c" || words[i + 1] == "-lc";
    if ((program == "bash" || program == "sh") && takes_text) return words[i + 2];
  }
  return std::nullopt;
}

class Scanner {
 public:
  Scanner(std::string_view text, Shell& shell, int depth)
      : rest_(text), shell_(shell), depth_(depth) {
    spend(text.size());
    if (depth > deepest_expansion) {
      throw InputError(shell.where, "expansions nest over the limit of {} levels; write them out",
                       deepest_expansion);
    }
  }

  void read_script() {
    while (!done() && shell_.found.size() < most_commands) {
      std::vector<std::string> words = read_command();
      if (const std::optional<std::string> script = inner_script(words)) {
        Scanner(*script, shell_, depth_ + 1).read_script();
      } else if (shell_.wanted(words)) {
        shell_.found.push_back({std::move(words), shell_.variables});
      }
    }
  }

 private:
  [[nodiscard]] bool done() const { return rest_.empty(); }
  [[nodiscard]] bool at_any(std::string_view letters) const {
    return !done() && letters.find(rest_.front()) != std::string_view::npos;
  }

  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    take(text.size());
    return true;
  }

  void spend(std::size_t bytes) {
    shell_.spent += static_cast<Bytes>(bytes);
    if (shell_.spent > max_command_bytes) {
      throw InputError(shell_.where, "the command is over the limit of {} KiB; shorten it",
                       max_command_bytes / KiB);
    }
  }

  /// A backslash, PowerShell's backtick or cmd's caret at the end of a line. Pasting leaves blanks
  /// after it, and YAML's folding turns the line end itself into one.
  bool skip_continuation(bool between_words) {
    if (!at_any("\\`^")) return false;
    const std::size_t end = std::min(rest_.find_first_not_of(" \t", 1), rest_.size());
    const std::string_view after = rest_.substr(end);
    const bool folded = end > 1 && (after.starts_with("--") || between_words);
    if (!after.empty() && !after.starts_with('\n') && !folded) return false;
    take(after.starts_with('\n') ? end + 1 : 1);
    return true;
  }

  void skip_blanks() {
    while (skip(" ") || skip("\t") || skip_continuation(true)) {
    }
  }

  /// Slurm turns its `#SBATCH --nodes` into variables.
  void read_comment() {
    const std::vector<std::string_view> words = words_of(take(rest_.find('\n')));
    if (words.size() < 2 || words[0] != "#SBATCH") return;
    const std::vector<std::string_view> option = split(words[1], '=');
    if (option[0] != "--nodes" && option[0] != "-N") return;
    const std::string_view nodes =
        option.size() == 1 && words.size() > 2 ? words[2] : option.back();
    for (const char* name : {"SLURM_NNODES", "SLURM_JOB_NUM_NODES"}) shell_.variables[name] = nodes;
  }

  /// Reads up to the next `;`, `&`, `|` or line end.
  std::vector<std::string> read_command() {
    std::vector<std::string> words;
    for (skip_blanks(); !done() && !at_any(";&|\n"); skip_blanks()) {
      if (at_any("#")) {
        read_comment();
      } else if (at_any("<>") || rest_.starts_with("1>") || rest_.starts_with("2>")) {
        take(rest_.find_first_not_of("<>&", 1));
        skip_blanks();
        read_word();
      } else if (!words.empty() || !(skip("export ") || skip("env ") || read_assignment())) {
        read_fields(words);
      }
    }
    take(1);
    return words;
  }

  /// NAME=word, NAME+=word or NAME=(words), if one comes next.
  bool read_assignment() {
    const std::string name(leading_name(rest_));
    const bool appends = skip(name + "+=");
    if (!appends && (name.empty() || !skip(name + '='))) return false;
    std::string value;
    if (skip("(")) {
      for (skip_blanks(); !done() && !skip(")"); skip_blanks()) {
        if (at_any("#")) read_comment();
        value += field_break + read_word(")");
        if (at_any("\n;&|<>")) take(1);
      }
    } else {
      value = read_word();
      std::replace(value.begin(), value.end(), field_break, ' ');
    }
    std::string& variable = shell_.variables[name];
    if (!appends) variable.clear();
    variable += value;
    return true;
  }

  void read_fields(std::vector<std::string>& words) {
    const bool says_nothing = rest_.starts_with("\"\"") || rest_.starts_with("''");
    const std::string word = read_word();
    for (const std::string_view field : split(word, field_break)) {
      if (!field.empty() || says_nothing) words.emplace_back(field);
    }
  }

  std::string read_word(std::string_view also_ends = {}) {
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
        take(rest_.find_first_of("`\n"));
        skip("`");
        word += unknown_output;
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

  std::string read_quoted(std::string_view closing) {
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

  /// The rest of the text with its variables expanded and its quotes dropped.
  std::string read_expanded() {
    std::string text;
    while (!done()) {
      if (skip("$")) {
        text += read_expansion();
      } else if (!skip("\"") && !skip("'")) {
        text += take(1);
      }
    }
    return text;
  }

  /// What follows a `$`.
  std::string read_expansion() {
    const std::string_view written = take(at_any("({")   ? bracketed_length()
                                          : at_any("@*") ? 1
                                                         : leading_name(rest_).size());
    if (std::optional<std::string> value = value_of(written)) {
      spend(value->size());
      return *std::move(value);
    }
    const bool one_word = written.find_first_of(" \t\n") == std::string_view::npos;
    return one_word ? '$' + std::string(written) : std::string(unknown_output);
  }

  /// Of NAME, {NAME}, {NAME[@]}, {NAME:-default} and ((arithmetic)). The script has no arguments.
  std::optional<std::string> value_of(std::string_view written) {
    if (written.starts_with("((") && written.ends_with("))")) {
      const std::string sum = Scanner(written, shell_, depth_ + 1).read_expanded();
      const std::optional<Count> result = evaluate_arithmetic(sum, shell_.variables);
      return result ? std::optional(std::to_string(*result)) : std::nullopt;
    }
    if (written.starts_with('{') && written.ends_with('}'))
      written = written.substr(1, written.size() - 2);
    if (written.starts_with('@') || written == "*") return "";
    const std::string_view name = leading_name(written);
    std::string_view suffix = written.substr(name.size());
    if (suffix.starts_with(':')) suffix.remove_prefix(1);
    const bool has_default = suffix.starts_with('-') || suffix.starts_with('=');
    if (!has_default && !suffix.empty() && suffix != "[@]" && suffix != "[*]") return std::nullopt;
    const auto known = shell_.variables.find(name);
    if (known != shell_.variables.end() && !(has_default && known->second.empty()))
      return known->second;
    if (!has_default) return std::nullopt;
    std::string fallback = Scanner(suffix.substr(1), shell_, depth_ + 1).read_expanded();
    if (suffix.starts_with('=')) shell_.variables[std::string(name)] = fallback;
    return fallback;
  }

  [[nodiscard]] std::size_t bracketed_length() const {
    int depth = 0;
    for (std::size_t i = 0; i < rest_.size(); ++i) {
      if (rest_[i] == '(' || rest_[i] == '{') ++depth;
      if ((rest_[i] == ')' || rest_[i] == '}') && --depth == 0) return i + 1;
    }
    return rest_.size();
  }

  std::string_view rest_;
  Shell& shell_;
  int depth_;
};

}  // namespace

std::vector<ShellCommand> find_commands(std::string_view text, const Where& where,
                                        bool (*wanted)(const std::vector<std::string>& words)) {
  Shell shell{where, wanted};
  Scanner(text, shell, 0).read_script();
  return std::move(shell.found);
}

}  // namespace shardsim::input
