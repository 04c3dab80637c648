#pragma once

#include <optional>

#include "sim/input/import/shell.hpp"

namespace shardsim::input {

/// The variable's name, or the number, that `text` starts with.
std::string_view leading_name(std::string_view text);

/// What `$((text))` gives, if it holds only whole numbers, such variables, + - * / and brackets.
std::optional<Count> evaluate_arithmetic(std::string_view text, const ShellVariables& variables);

}  // namespace shardsim::input
