#pragma once

#include <string_view>

#include "sim/analysis/diagnosis.hpp"

namespace shardsim::importers {

/// Finds an out-of-memory message in a pasted log, in any of PyTorch's wordings since 1.0. Of
/// several, it takes the first that has all its figures. Throws InputError when there is none.
analysis::OomMessage parse_oom_message(std::string_view log, const Where& where);

}  // namespace shardsim::importers
