#pragma once

#include "sim/import/translation.hpp"

namespace shardsim::importers {

/// Reads a DeepSpeed configuration last, since its "auto" values come from the other sources.
void import_deepspeed(const Value& config, Translation& into);

/// States the tier of one offload as the file has it, whatever the stage.
void state_offload(std::string_view key, const Value& device, Translation& into);

}  // namespace shardsim::importers
