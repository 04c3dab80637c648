// FSDP1's hooks, for its spec.
#pragma once

#include "sim/frameworks/common.hpp"

namespace shardsim::frameworks {

std::unique_ptr<FrameworkHooks> wrap_fsdp1(PipelineStage& stage);

}  // namespace shardsim::frameworks
