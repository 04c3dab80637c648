#pragma once

#include <string>

#include "sim/study/compare/compare.hpp"

namespace shardsim::report {

/// A table of the measured step, beside the simulated one if there is one, and their largest gap.
std::string comparison_report(const study::Comparison& comparison);

}  // namespace shardsim::report
