// What DeepSpeed's stages share. Source: DeepSpeed 0.19, runtime/zero.
#pragma once

#include <vector>

#include "sim/frameworks/common.hpp"
#include "sim/job/optimizer.hpp"
#include "sim/job/state_dict.hpp"

namespace shardsim::frameworks::deepspeed {

/// Where offloaded buffers live.
Space host_space(const PipelineStage& stage);
Dtype master_dtype(const PipelineStage& stage);
/// The dtype in which gradients are summed over micro-batches.
Dtype accumulation_dtype(const PipelineStage& stage);
std::optional<Dtype> state_dtype(const PipelineStage& stage);

/// engine.py, _configure_distributed_model: without zero.Init the whole model is cast, moved to the
/// GPU and broadcast, whatever the stage and the offload.
std::vector<BufferId> load_whole_model(PipelineStage& stage);

/// get_grad_norm_direct converts one gradient after another to fp64, the largest having `largest`
/// elements, and sums the norm over the ranks.
void gradient_norm(PipelineStage& stage, Count elements, Count largest, Count tensors);

/// The trip that reduced gradients make to an offloaded optimizer: a round trip for the running
/// sum if `accumulates`, and at the boundary a blocking copy in the masters' dtype.
void offload_gradients(PipelineStage& stage, Count elements, bool accumulates, bool boundary,
                       Stream stream);

/// Unscaling and clipping, the update, and the cast to the weights' dtype, all on the host.
void step_on_host(PipelineStage& stage, OptimizerStep& optimizer, Count elements);

}  // namespace shardsim::frameworks::deepspeed
