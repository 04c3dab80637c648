// What sets reentrant checkpointing apart. It also repeats the whole of a layer's forward, where
// the non-reentrant kind stops after the last tensor that backward needs.
#pragma once

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

/// The input of a checkpointed `layer`. A reentrant checkpoint makes it a leaf. FSDP1 hooks the
/// inputs of a frozen unit (_register_post_backward_reshard_only_hook), and the hook holds a leaf,
/// and with it its gradient, until backward ends.
Tensor enter_checkpoint(ModuleId layer, const Tensor& x);

}  // namespace shardsim::model
