// Text for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/base/units.hpp"

namespace shardsim::report {

/// `text` broken at spaces into lines that fit a terminal, each ending in a newline. The first
/// starts with `lead`, and the others under its end. Control characters become spaces.
std::string paragraph(std::string_view lead, std::string_view text);

/// The same for a list, which is broken only after its commas.
std::string paragraph(std::string_view lead, const std::vector<std::string>& items);

/// "1,234,567"
std::string with_commas(Count number);

/// What a model's throughput counts.
inline const char* counted(bool takes_tokens) { return takes_tokens ? "tokens" : "samples"; }

/// "39%", and with a decimal below ten.
std::string percent(double part, double whole);

}  // namespace shardsim::report
