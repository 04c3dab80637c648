#pragma once

#include "sim/import/launchers/launch.hpp"

namespace shardsim::importers {

/// Assumes the model that Megatron-LM's arguments describe, as the config of the nearest
/// architecture of transformers.
void import_megatron_model(const Launch& launch, ForeignKeys& arguments, Translation& into);

}  // namespace shardsim::importers
