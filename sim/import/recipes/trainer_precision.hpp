// The dtypes that a Trainer script computes in and loads its weights in.
#pragma once

#include "sim/import/recipes/trainer.hpp"

namespace shardsim::importers {

/// The framework and any adapters must have been read.
void import_trainer_precision(const TrainerTool& tool, ForeignKeys& arguments,
                              const Where& fallback, Translation& into);

}  // namespace shardsim::importers
