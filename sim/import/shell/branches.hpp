// Which branches of a shell script run, as far as its own text tells.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace shardsim::importers {

/// In this order, `and` is the minimum and `or` the maximum.
enum class Truth : std::uint8_t { no, maybe, yes };

Truth opposite(Truth truth);

/// Whether `text` matches a pattern of `case`. Of wildcards, only a lone `*` is understood.
Truth matches(const std::string& text, const std::string& pattern);

/// Whether a command succeeds. `test`, `[` and `[[` compare known texts and integers. Any other
/// command is taken to succeed, unless it is the condition of an `if` or is there to ask something.
Truth succeeds(std::span<const std::string> words, bool is_condition);

/// The compound commands that are open, and the variables whose values depend on a guess.
class Branches {
 public:
  enum class Kind : std::uint8_t { conditional, selection, loop, group };

  /// Opens a compound command, which runs if `guard` holds.
  void open(Kind kind, Truth guard);
  /// Starts an arm, which runs if `condition` holds and no earlier arm ran.
  void enter_arm(Truth condition);
  /// Does nothing unless the innermost command is of this kind.
  void close(Kind kind);

  [[nodiscard]] bool is_in(Kind kind) const { return !open_.empty() && open_.back().kind == kind; }
  [[nodiscard]] std::size_t depth() const { return open_.size(); }
  [[nodiscard]] bool is_skipped() const;

  /// A variable is beyond doubt until the arm that assigned it ends, unless its value is a guess.
  void assign(const std::string& name, bool is_guess);
  [[nodiscard]] const std::set<std::string>& guesses() const { return guesses_; }

 private:
  struct Compound {
    Kind kind;
    Truth guard;
    Truth arm = Truth::yes, earlier_arms = Truth::no;
    std::set<std::string> assigned;
  };

  std::vector<Compound> open_;
  std::set<std::string> guesses_;
};

}  // namespace shardsim::importers
