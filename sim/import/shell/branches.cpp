#include "sim/import/shell/branches.hpp"

#include <algorithm>

#include "sim/base/quantity.hpp"

namespace shardsim::importers {
namespace {

Truth truth_of(bool holds) { return holds ? Truth::yes : Truth::no; }

bool is_literal(const std::string& word) { return word.find_first_of("$*?[") == std::string::npos; }

Truth compare(const std::string& left, const std::string& relation, const std::string& right) {
  if (relation == "=" || relation == "==") return truth_of(left == right);
  if (relation == "!=") return truth_of(left != right);
  const auto a = parse_integer(left), b = parse_integer(right);
  if (!a || !b) return Truth::maybe;
  for (const auto& [name, holds] : {std::pair{"-eq", *a == *b},
                                    {"-ne", *a != *b},
                                    {"-lt", *a < *b},
                                    {"-le", *a <= *b},
                                    {"-gt", *a > *b},
                                    {"-ge", *a >= *b}}) {
    if (relation == name) return truth_of(holds);
  }
  return Truth::maybe;
}

/// An empty variable leaves no word behind.
Truth evaluate_test(std::span<const std::string> terms) {
  if (terms.empty()) return Truth::no;
  if (terms.size() > 4 || !std::ranges::all_of(terms, is_literal)) return Truth::maybe;
  if (terms[0] == "!") return opposite(evaluate_test(terms.subspan(1)));
  if (terms.size() <= 2 && (terms[0] == "-n" || terms[0] == "-z"))
    return truth_of((terms.size() == 1 || terms[1].empty()) == (terms[0] == "-z"));
  if (terms.size() == 1) return truth_of(!terms[0].empty());
  if (terms.size() == 2) return compare("", terms[0], terms[1]);
  return terms.size() == 3 ? compare(terms[0], terms[1], terms[2]) : Truth::maybe;
}

}  // namespace

Truth opposite(Truth truth) { return truth == Truth::maybe ? truth : truth_of(truth == Truth::no); }

Truth matches(const std::string& text, const std::string& pattern) {
  if (pattern == "*") return Truth::yes;
  return is_literal(text) && is_literal(pattern) ? truth_of(text == pattern) : Truth::maybe;
}

Truth succeeds(std::span<const std::string> words, bool is_condition) {
  if (words.empty()) return is_condition ? Truth::maybe : Truth::yes;
  const std::string &first = words.front(), &last = words.back();
  if (first == "true" || first == "false") return truth_of(first == "true");
  if (first == "test") return evaluate_test(words.subspan(1));
  if ((first == "[" && last == "]") || (first == "[[" && last == "]]"))
    return evaluate_test(words.subspan(1, words.size() - 2));
  const bool asks = first.find_first_of("[($") == 0 || last == "]]" || last.ends_with("))") ||
                    first == "grep" || first == "command" || first == "which";
  return is_condition || asks ? Truth::maybe : Truth::yes;
}

void Branches::open(Kind kind, Truth guard) {
  open_.push_back({.kind = kind, .guard = guard, .assigned = {}});
}

void Branches::enter_arm(Truth condition) {
  Compound& compound = open_.back();
  if (compound.arm == Truth::maybe) {
    guesses_.insert(compound.assigned.begin(), compound.assigned.end());
    compound.assigned.clear();
  }
  compound.arm = std::min(condition, opposite(compound.earlier_arms));
  compound.earlier_arms = std::max(compound.earlier_arms, condition);
}

void Branches::close(Kind kind) {
  // A brace that was misread must not keep a branch open.
  while (kind != Kind::group && is_in(Kind::group)) close(Kind::group);
  if (!is_in(kind)) return;
  Compound compound = std::move(open_.back());
  open_.pop_back();
  if (compound.guard == Truth::maybe || compound.arm == Truth::maybe)
    guesses_.insert(compound.assigned.begin(), compound.assigned.end());
  if (!open_.empty()) open_.back().assigned.merge(compound.assigned);
}

bool Branches::is_skipped() const {
  return std::ranges::any_of(open_, [](const Compound& compound) {
    return compound.guard == Truth::no || compound.arm == Truth::no;
  });
}

void Branches::assign(const std::string& name, bool is_guess) {
  if (!open_.empty()) open_.back().assigned.insert(name);
  if (is_guess) {
    guesses_.insert(name);
  } else {
    guesses_.erase(name);
  }
}

}  // namespace shardsim::importers
