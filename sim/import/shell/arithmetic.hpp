#pragma once

#include <optional>

#include "sim/import/shell/shell.hpp"

namespace shardsim::importers {

/// The variable's name, or the number, that `text` starts with.
std::string_view leading_name(std::string_view text);

/// What `$((text))` gives, if it holds only whole numbers, such variables, + - * / % and brackets.
std::optional<Count> evaluate_arithmetic(std::string_view text, const ShellVariables& variables);

}  // namespace shardsim::importers
