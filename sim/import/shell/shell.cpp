#include "sim/import/shell/shell.hpp"

#include <algorithm>
#include <ranges>

#include "sim/base/text.hpp"
#include "sim/import/shell/arithmetic.hpp"
#include "sim/import/shell/slurm.hpp"
#include "sim/import/shell/words.hpp"
#include "sim/input/words.hpp"

namespace shardsim::importers {
namespace {

constexpr std::size_t most_commands = 16, most_documents = 64, deepest_branch = 64,
                      longest_directory = 4096;
constexpr int most_lines_between_options = 100;

using Compound = Branches::Kind;

/// What is gathered from a script and from those inside it.
struct Findings {
  bool (*wanted)(const std::vector<std::string>& words);
  std::vector<ShellCommand> commands;
  ScriptContext workplace;
  std::set<std::string> guesses_written;  ///< Into here-documents and inner scripts.
  std::size_t begin = 0, end = 0;         ///< Of the outermost command that is being read.
};

struct SimpleCommand {
  std::vector<std::string> words;
  /// What the assignments in front of the words replaced, and whether that was a guess.
  struct Replaced {
    std::string name;
    std::optional<std::string> value;
    bool was_guess;
  };
  std::vector<Replaced> replaced;
  bool negated = false, declares = false, redirected = false, lacks_backslashes = false;
  std::string output, document_end;  ///< What follows `>` and `<<`.
  bool document_expands = false;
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
  Scanner(std::string_view text, Shell& shell, Findings& findings, int depth)
      : in_(text, shell, depth),
        length_(text.size()),
        shell_(shell),
        findings_(findings),
        depth_(depth) {}

  void read_script() {
    while (!in_.done() && findings_.commands.size() < most_commands) {
      in_.skip_blanks();
      shell_.guesses_used.clear();
      if (in_.at_any("#")) {
        read_comment();
      } else if (!in_.skip("\n") && !read_keyword()) {
        if (depth_ == 0) findings_.begin = length_ - in_.rest().size();
        const SimpleCommand command = read_command();
        if (depth_ == 0) findings_.end = length_ - in_.rest().size();
        if (!command.document_end.empty()) read_document(command);
        if (runs()) run(command);
        restore_variables(command);
        read_separator(status_of(command));
      }
    }
  }

 private:
  [[nodiscard]] bool runs() const { return guard_ != Truth::no && !shell_.branches.is_skipped(); }

  void read_comment() {
    const std::vector<std::string_view> words = input::words_of(in_.take(in_.rest().find('\n')));
    if (!words.empty() && words[0] == "#SBATCH")
      set_slurm_variables({words.begin() + 1, words.end()}, shell_.variables);
  }

  /// At the end of a command's line: passes the comments up to a line that can only belong to the
  /// command, if one comes next. Pasting loses backslashes, and a comment cuts a command in two.
  bool skip_to_further_words() {
    std::string_view rest = in_.rest();
    for (int lines = 0; lines < most_lines_between_options; ++lines) {
      rest.remove_prefix(std::min(rest.find_first_not_of(" \t\n"), rest.size()));
      if (!rest.starts_with('#')) break;
      rest.remove_prefix(std::min(rest.find('\n'), rest.size()));
    }
    const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n="));
    const bool is_override =
        rest.substr(word.size()).starts_with('=') && word.find('.') != std::string_view::npos;
    if (!word.starts_with("--") && !is_override && !word.ends_with(".py")) return false;
    if (word.starts_with("./")) return false;
    in_.take(in_.rest().size() - rest.size());
    return true;
  }

  void open(Compound kind) {
    if (shell_.branches.depth() == deepest_branch) {
      throw InputError(shell_.where,
                       "branches nest over the limit of {} levels; give the command alone",
                       deepest_branch);
    }
    shell_.branches.open(kind, std::exchange(guard_, Truth::yes));
    outer_[shell_.branches.depth()] = {.status = status_,
                                       .connective = std::exchange(connective_, ';')};
  }

  /// The list of `&&` and `||` that the compound command is part of goes on.
  void close(Compound kind) {
    const Outer outer = outer_[shell_.branches.depth()];
    shell_.branches.close(kind);
    expects_pattern_ = false;
    if (!in_.at_any(";&|")) return;
    status_ = outer.status;
    connective_ = outer.connective;
    read_separator(in_condition_ ? Truth::maybe : Truth::yes);
  }

  void enter_arm(Compound kind, Truth condition) {
    if (shell_.branches.is_in(kind)) shell_.branches.enter_arm(condition);
    in_condition_ = false;
  }

  /// A word that opens, divides or closes a compound command, if one comes next.
  bool read_keyword() {
    for (const auto& [word, kind] : {std::pair{"fi", Compound::conditional},
                                     {"esac", Compound::selection},
                                     {"done", Compound::loop},
                                     {"}", Compound::group}}) {
      if (!in_.skip_keyword(word)) continue;
      close(kind);
      return true;
    }
    if (expects_pattern_) {
      read_patterns();
    } else if (in_.skip_keyword("if")) {
      open(Compound::conditional);
      in_condition_ = true;
    } else if (in_.skip_keyword("elif")) {
      enter_arm(Compound::conditional, Truth::no);
      in_condition_ = true;
    } else if (in_.skip_keyword("then")) {
      enter_arm(Compound::conditional, status_);
    } else if (in_.skip_keyword("else")) {
      enter_arm(Compound::conditional, Truth::yes);
    } else if (in_.skip_keyword("case")) {
      read_case();
    } else if (in_.skip_keyword("for")) {
      read_for();
    } else if (in_.skip_keyword("while") || in_.skip_keyword("until")) {
      open(Compound::loop);
    } else if (in_.skip_keyword("do")) {
      enter_arm(Compound::loop, Truth::maybe);
    } else if (in_.skip_keyword("{")) {
      open(Compound::group);
    } else {
      return false;
    }
    return true;
  }

  void read_case() {
    open(Compound::selection);
    const std::string subject = in_.read_text();
    outer_[shell_.branches.depth()].subject = shell_.guesses_used.empty() ? subject : "$";
    in_.skip_blanks();
    expects_pattern_ = in_.skip_keyword("in");
  }

  /// `a | b)`
  void read_patterns() {
    const std::string& subject = outer_[shell_.branches.depth()].subject;
    Truth matched = Truth::no;
    in_.skip("(");
    do {
      in_.skip_blanks();
      matched = std::max(matched, matches(subject, in_.read_text(")")));
      in_.skip_blanks();
    } while (in_.skip("|"));
    in_.skip(")");
    expects_pattern_ = false;
    enter_arm(Compound::selection, matched);
  }

  /// The body is read once, with the first of the values.
  void read_for() {
    open(Compound::loop);
    const std::vector<std::string> words = read_command().words;
    if (words.size() < 3 || words[1] != "in" || !runs()) return;
    shell_.variables[words[0]] = words[2].starts_with('{') ? '$' + words[0] : words[2];
    shell_.branches.assign(words[0], words.size() > 3 || !shell_.guesses_used.empty());
  }

  /// Reads up to the next `;`, `&`, `|` or line end.
  SimpleCommand read_command() {
    SimpleCommand command;
    std::vector<std::string>& words = command.words;
    for (in_.skip_blanks(); !in_.done() && !in_.at_any(";&|"); in_.skip_blanks()) {
      if (in_.at_any("\n")) {
        if (words.empty() || !command.document_end.empty() || !skip_to_further_words()) break;
        command.lacks_backslashes = true;
      } else if (in_.at_any("#")) {
        read_comment();
      } else if (in_.at_any("<>") || in_.rest().starts_with("1>") || in_.rest().starts_with("2>")) {
        read_redirection(command);
      } else if (!words.empty() || !read_prefix(command)) {
        const bool may_assign = words.empty() || command.declares || words.back() == "env" ||
                                words.back().ends_with("/env");
        if (!may_assign || !read_assignment(command)) in_.read_fields(words);
      }
    }
    return command;
  }

  /// A word after which assignments may still come. Notebooks put `!` in front of a command.
  bool read_prefix(SimpleCommand& command) {
    const auto skip_any = [this](std::initializer_list<std::string_view> keywords) {
      return std::ranges::any_of(keywords, [this](auto word) { return in_.skip_keyword(word); });
    };
    if (in_.skip("!")) {
      command.negated = !command.negated;
    } else if (skip_any({"export", "declare", "local", "readonly"})) {
      command.declares = true;
    } else {
      return skip_any({"env", "nohup", "time", "exec", "sudo"});
    }
    return true;
  }

  void read_redirection(SimpleCommand& command) {
    const std::string_view sign = in_.take(in_.rest().find_first_not_of("<>&", 1));
    if (sign == "<<") in_.skip("-");
    in_.skip_blanks();
    const bool quoted = in_.at_any("'\"\\");
    const std::string word = in_.read_text();
    command.redirected = true;
    if (sign == ">" || sign == "1>") command.output = word;
    if (sign != "<<") return;
    command.document_end = word;
    command.document_expands = !quoted;
  }

  /// NAME=word, NAME+=word or NAME=(words), if one comes next.
  bool read_assignment(SimpleCommand& command) {
    const std::string name(leading_name(in_.rest()));
    const bool appends = in_.skip(name + "+=");
    if (!appends && (name.empty() || !in_.skip(name + '='))) return false;
    std::set<std::string> used_before = std::exchange(shell_.guesses_used, {});
    const std::string value = in_.read_value();
    const bool from_guess = !std::exchange(shell_.guesses_used, std::move(used_before)).empty();
    if (!runs()) return true;
    const bool was_guess = shell_.branches.guesses().contains(name);
    const auto [variable, is_new] = shell_.variables.try_emplace(name);
    if (appends) {
      variable->second += value;
      in_.spend(variable->second.size());
    } else {
      std::string before = std::exchange(variable->second, value);
      command.replaced.push_back(
          {name, is_new ? std::nullopt : std::optional(std::move(before)), was_guess});
    }
    shell_.branches.assign(name, from_guess || guard_ == Truth::maybe || (appends && was_guess));
    return true;
  }

  /// Assignments in front of a command last only as long as it does.
  void restore_variables(const SimpleCommand& command) {
    if (command.words.empty() || command.declares) return;
    for (const auto& old : std::views::reverse(command.replaced)) {
      shell_.variables.erase(old.name);
      if (old.value) shell_.variables[old.name] = *old.value;
      shell_.branches.assign(old.name, old.was_guess);
    }
  }

  void run(const SimpleCommand& command) {
    const std::vector<std::string>& words = command.words;
    if (words.empty()) return;
    if (const std::optional<std::string> script = inner_script(words)) {
      findings_.guesses_written.merge(shell_.guesses_used);
      Scanner(*script, shell_, findings_, depth_ + 1).read_script();
    } else if (words.size() == 2 && (words[0] == "cd" || words[0] == "(cd")) {
      change_directory(words[1]);
    } else if (findings_.wanted(words)) {
      if (words[0] == "srun")
        set_slurm_variables({words.begin() + 1, words.end()}, shell_.variables);
      std::set<std::string> used = findings_.guesses_written;
      used.insert(shell_.guesses_used.begin(), shell_.guesses_used.end());
      findings_.commands.push_back({words, shell_.variables, shell_.branches.guesses(),
                                    std::move(used), findings_.workplace, findings_.begin,
                                    findings_.end, command.lacks_backslashes});
    }
  }

  void change_directory(const std::string& path) {
    std::string& directory = findings_.workplace.directory;
    const bool starts_over = directory.empty() || path.find_first_of("/~") == 0;
    directory = starts_over ? path : directory + '/' + path;
    if (directory.size() > longest_directory) directory.clear();
  }

  /// Keeps a here-document that is a configuration, and skips one that is Python. Any other may be
  /// a script, as for `sbatch`, and is read as the commands that follow.
  void read_document(const SimpleCommand& command) {
    const std::string& path = command.output;
    const bool is_python = !command.words.empty() && command.words[0].starts_with("python");
    if (!names_configuration(path) && !is_python) return;
    std::string text;
    in_.take(in_.rest().find('\n'));
    while (in_.skip("\n")) {
      const std::string_view line = in_.take(in_.rest().find('\n'));
      if (trimmed(line) == command.document_end) break;
      text.append(line) += '\n';
    }
    if (is_python || !runs()) return;
    if (command.document_expands) text = WordReader(text, shell_, depth_ + 1).read_expanded("");
    if (findings_.workplace.documents.size() == most_documents) {
      throw InputError(shell_.where,
                       "here-documents are over the limit of {}; give the command alone",
                       most_documents);
    }
    findings_.workplace.documents[path] = std::move(text);
    findings_.guesses_written.merge(shell_.guesses_used);
  }

  [[nodiscard]] Truth status_of(const SimpleCommand& command) const {
    // In `[[ a < b ]]` the sign is no redirection.
    const bool compares = command.redirected && !command.words.empty() && command.words[0] == "[[";
    const Truth status = succeeds(command.words, in_condition_);
    const bool is_test = succeeds(command.words, true) != Truth::maybe;
    if (compares || (is_test && !shell_.guesses_used.empty())) return Truth::maybe;
    return command.negated && (in_condition_ || is_test) ? opposite(status) : status;
  }

  /// Adds a command's `status` to its list of `&&` and `||`, which decides whether the next runs.
  void read_separator(Truth status) {
    status_ = connective_ == '&'   ? std::min(status_, status)
              : connective_ == '|' ? std::max(status_, status)
                                   : status;
    connective_ = in_.skip("&&") ? '&' : in_.skip("||") ? '|' : ';';
    guard_ = connective_ == '&' ? status_ : connective_ == '|' ? opposite(status_) : Truth::yes;
    if (connective_ != ';') return;
    expects_pattern_ = in_.skip(";;") && shell_.branches.is_in(Compound::selection);
    if (!expects_pattern_ && in_.at_any(";&|")) in_.take(1);
  }

  WordReader in_;
  std::size_t length_;
  Shell& shell_;
  Findings& findings_;
  int depth_;
  Truth status_ = Truth::yes;  ///< Of the list of commands so far.
  Truth guard_ = Truth::yes;   ///< Whether that list reaches the next command.
  char connective_ = ';';
  bool in_condition_ = false, expects_pattern_ = false;
  /// What was read before the body of each open compound command, by its depth.
  struct Outer {
    Truth status = Truth::yes;
    char connective = ';';
    std::string subject;  ///< Of a `case`.
  };
  std::map<std::size_t, Outer> outer_;
};

}  // namespace

std::vector<ShellCommand> find_commands(std::string_view text, const Where& where,
                                        bool (*wanted)(const std::vector<std::string>& words)) {
  Shell shell{.where = where};
  Findings findings{.wanted = wanted};
  Scanner(text, shell, findings, 0).read_script();
  return std::move(findings.commands);
}

}  // namespace shardsim::importers
