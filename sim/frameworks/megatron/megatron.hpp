// Megatron's hooks, for its spec.
#pragma once

#include "sim/frameworks/common.hpp"

namespace shardsim::frameworks {

std::unique_ptr<FrameworkHooks> wrap_megatron(PipelineStage& stage);

}  // namespace shardsim::frameworks
