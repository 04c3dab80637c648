#pragma once

#include <string>
#include <string_view>

#include "sim/base/value.hpp"

namespace shardsim::importers {

/// The `software` settings in the output of `pip freeze`, `pip list`, `conda list` or PyTorch's
/// `collect_env`, or in a requirements.txt. A library that is not pinned to one release gets a
/// warning under the key `warnings`. Throws InputError if the text names none of the libraries.
Value read_requirements(std::string_view text, const std::string& source);

}  // namespace shardsim::importers
