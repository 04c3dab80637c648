// What a Trainer-like tool optimises, from its arguments and its script's name.
#pragma once

#include "sim/import/launchers/launch.hpp"

namespace shardsim::importers {

/// It needs the length and the adapters to have been read.
void import_objective(const Launch& launch, ForeignKeys& arguments, Translation& into);

}  // namespace shardsim::importers
