// Programs as text, for people who write or debug a framework's lowering.
#pragma once

#include <string>

#include "sim/program/program.hpp"

namespace shardsim::program {

/// "model.layers.3.mlp gate#17".
std::string describe(const Program& program, BufferId buffer);
/// One line, without its end.
std::string describe(const Program& program, const Instruction& instruction);
/// The groups, the roles and every block.
std::string dump(const Program& program);

}  // namespace shardsim::program
