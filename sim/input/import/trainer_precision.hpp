// The dtypes that a Trainer script computes in and loads its weights in.
#pragma once

#include "sim/input/import/trainer_tools.hpp"

namespace shardsim::input {

/// The framework and any adapters must have been read.
void import_trainer_precision(Tool tool, ForeignKeys& arguments, const Where& fallback,
                              Translation& into);

}  // namespace shardsim::input
