// Differentiable collectives, as in megatron/core/tensor_parallel/mappings.py.
#pragma once

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

int axis_size(const Trace& trace, Axis axis);

/// Backward is a reduce-scatter.
Tensor all_gather(const Tensor& x, int dim, Axis axis);
/// Backward is an all-gather.
Tensor reduce_scatter(const Tensor& x, int dim, Axis axis);
/// Trades `x` for a tensor of `shape`, both ways.
Tensor all_to_all(const Tensor& x, const Shape& shape, Axis axis);
/// Keeps this rank's part of a tensor that every tensor rank has. Backward is an all-gather.
Tensor scatter(const Tensor& x, int dim);
/// The inverse of `scatter`, for work that every tensor rank then repeats.
Tensor unscatter(const Tensor& x, int dim);

// These take [batch, tokens, …], and do nothing without tensor parallelism.

/// Before work that is split by features: gathers a split sequence, and sums the gradient.
Tensor enter_tensor_parallel(const Tensor& x);
/// After it: sums the partial results, and splits the sequence again if it was.
Tensor leave_tensor_parallel(const Tensor& x);
/// Under sequence parallelism, splits the residual stream unless it is split already.
Tensor enter_sequence_split(const Tensor& x);
Tensor leave_sequence_split(const Tensor& x);

}  // namespace shardsim::model
