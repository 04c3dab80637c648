// Cross-entropy over a large vocabulary, in the ways that save memory. Logits are [tokens,
// classes], and under `vocabulary_parallel` this rank's classes.
#pragma once

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

/// megatron/core/tensor_parallel/cross_entropy.py: one fp32 copy, worked on in place.
Tensor megatron_cross_entropy(const Tensor& logits, const Tensor& labels, bool vocabulary_parallel);

/// One kernel over the logits as they are.
Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels, bool vocabulary_parallel);

/// torch.distributed.tensor.parallel.loss_parallel, which is written out of place in Python.
Tensor dtensor_cross_entropy(const Tensor& logits, const Tensor& labels);

/// Liger's fused_linear_cross_entropy: forward makes the logits a chunk at a time, and the
/// gradients with them. `hidden` is [tokens, features], and `bias` may be `None`.
Tensor fused_linear_cross_entropy(const Tensor& hidden, const Tensor& weight, const Tensor& bias,
                                  const Tensor& labels);

}  // namespace shardsim::model
