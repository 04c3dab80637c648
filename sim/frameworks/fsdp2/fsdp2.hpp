// FSDP2's hooks, for its spec.
#pragma once

#include "sim/frameworks/common.hpp"

namespace shardsim::frameworks {

std::unique_ptr<FrameworkHooks> wrap_fsdp2(PipelineStage& stage);

/// The number of equal slices of `parameter` that FSDP2 deals out to `ranks`. Ranks that get too
/// few are padded.
Count sharded_slices(const model::Parameter& parameter, int ranks);

}  // namespace shardsim::frameworks
