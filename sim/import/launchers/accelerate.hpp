#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// Reads the YAML that `accelerate config` writes.
void import_accelerate(const Value& config, Translation& into);

/// `config`, which may be null, with the options of `accelerate launch` set over it.
Value with_launch_options(const Value& config, const Value& options);

}  // namespace shardsim::importers
