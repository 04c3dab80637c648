// Changes one option or variable of the launch command in a script's text.
#pragma once

#include <optional>
#include <string>

#include "sim/base/value.hpp"

namespace shardsim::importers {

/// `name` is `--flag`, or the key of a `key=value`. Without `words` the option is removed, and with
/// empty ones it is a bare switch.
std::string with_option(std::string script, const std::string& name,
                        const std::optional<std::string>& words);

/// Adds to the list in PYTORCH_CUDA_ALLOC_CONF, and replaces any other variable.
std::string with_variable(std::string script, const std::string& name, const std::string& value);

}  // namespace shardsim::importers
