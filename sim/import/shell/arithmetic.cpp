#include "sim/import/shell/arithmetic.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "sim/base/quantity.hpp"
#include "sim/base/text.hpp"

namespace shardsim::importers {
namespace {

/// Works in doubles, so that neither overflow nor a failure, which is NaN, needs a branch.
struct Calculator {
  double sum(int depth) {
    double total = product(depth);
    for (bool adds = false; (adds = skip('+')) || skip('-');) {
      total += adds ? product(depth) : -product(depth);
    }
    return total;
  }

  double product(int depth) {
    double total = operand(depth);
    while (true) {
      if (skip('*')) {
        total *= operand(depth);
      } else if (skip('%')) {
        total = std::fmod(total, operand(depth));
      } else if (skip('/')) {
        const double other = operand(depth);
        total = other == 0 ? NAN : std::trunc(total / other);
      } else {
        return total;
      }
    }
  }

  double operand(int depth) {
    if (depth < 16 && skip('(')) {
      const double inner = sum(depth + 1);
      return skip(')') ? inner : NAN;
    }
    rest = trimmed(rest);
    const std::string_view name = leading_name(rest);
    rest.remove_prefix(name.size());
    const auto known = variables.find(name);
    const auto number = parse_integer(known == variables.end() ? name : known->second);
    return number ? static_cast<double>(*number) : NAN;
  }

  bool skip(char letter) {
    rest = trimmed(rest);
    if (!rest.starts_with(letter)) return false;
    rest.remove_prefix(1);
    return true;
  }

  std::string_view rest;
  const ShellVariables& variables;
};

}  // namespace

std::string_view leading_name(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) || c == '_'; };
  return {text.begin(), std::find_if_not(text.begin(), text.end(), is_letter)};
}

std::optional<Count> evaluate_arithmetic(std::string_view text, const ShellVariables& variables) {
  Calculator calculator{text, variables};
  const double result = calculator.sum(0);
  const bool exact = std::abs(result) < 1e15 && calculator.rest.empty();
  return exact ? std::optional(static_cast<Count>(result)) : std::nullopt;
}

}  // namespace shardsim::importers
