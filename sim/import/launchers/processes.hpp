#pragma once

#include "sim/import/launchers/launch.hpp"

namespace shardsim::importers {

/// The world size that a launcher other than accelerate asks for, and the environment's settings.
/// A tool that `starts_processes` itself gets only the latter.
void import_launcher(const Launch& launch, bool starts_processes, Translation& into);

/// Slurm's `--mem` is the most RAM that the job may use on a node.
void import_memory_limit(const Launch& launch, Translation& into);

}  // namespace shardsim::importers
