// The losses that a trainer computes after the model has returned its logits.
#pragma once

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

/// `logits` is [sequences, tokens, classes]; move it in. A teacher's pass gives `None`.
Tensor objective_loss(Tensor logits);

}  // namespace shardsim::model
