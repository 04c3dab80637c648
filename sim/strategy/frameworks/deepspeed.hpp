// What DeepSpeed's stages share. Source: DeepSpeed 0.19, runtime/zero.
#pragma once

#include <vector>

#include "sim/strategy/optimizer.hpp"
#include "sim/strategy/snapshot.hpp"

namespace shardsim::strategy::deepspeed {

/// Where offloaded buffers live.
Space host_space(const Stage& stage);
Dtype master_dtype(const Stage& stage);
/// The dtype in which gradients are summed over micro-batches.
Dtype accumulation_dtype(const Stage& stage);
std::optional<Dtype> state_dtype(const Stage& stage);

/// engine.py, _configure_distributed_model: without zero.Init the whole model is cast, moved to the
/// GPU and broadcast, whatever the stage and the offload.
std::vector<BufferId> load_whole_model(Stage& stage);

/// get_grad_norm_direct converts one gradient after another to fp64, the largest having `largest`
/// elements, and sums the norm over the ranks.
void gradient_norm(Stage& stage, Count elements, Count largest, Count tensors);

/// The trip that reduced gradients make to an offloaded optimizer: a round trip for the running
/// sum if `accumulates`, and at the boundary a blocking copy in the masters' dtype.
void offload_gradients(Stage& stage, Count elements, bool accumulates, bool boundary,
                       Stream stream);

/// Unscaling and clipping, the update, and the cast to the weights' dtype, all on the host.
void step_on_host(Stage& stage, OptimizerStep& optimizer, Count elements);

}  // namespace shardsim::strategy::deepspeed
