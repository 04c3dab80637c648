#pragma once

#include <string>
#include <vector>

#include "sim/program/program.hpp"

namespace shardsim::program {

/// Finds leaks, use after free, missing waits and mismatched collectives. Empty when all is well.
std::vector<std::string> verify(const Program& program);

}  // namespace shardsim::program
