// What DeepSpeed's stages share. Source: DeepSpeed 0.19, runtime/zero.
#pragma once

#include <vector>

#include "sim/frameworks/common.hpp"
#include "sim/job/optimizer.hpp"
#include "sim/job/state_dict.hpp"

namespace shardsim::frameworks::deepspeed {

/// Where offloaded buffers live.
Space host_space(const PipelineStage& stage);
/// Allocates a host buffer as DeepSpeed does: in pageable memory, and then as a pinned copy.
BufferId allocate_on_host(PipelineStage& stage, Bytes bytes, const char* name, Category category);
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

/// The copies that take reduced gradients to an offloaded optimizer.
struct GradientCopies {
  bool upload_sum = false, download_sum = false;  ///< Of the micro-batches so far.
  bool to_masters = false;  ///< At the step's last micro-batch: a blocking copy in their dtype.
  float imbalance = 1;      ///< As `Transfer::imbalance`.
};
void offload_gradients(PipelineStage& stage, Count elements, GradientCopies copies, Stream stream);

/// Unscaling and clipping, the update, and the cast to the weights' dtype, all on the host.
void step_on_host(PipelineStage& stage, OptimizerStep& optimizer, Count elements);

}  // namespace shardsim::frameworks::deepspeed
