// Operators over [batch, channels, one to three sides].
#pragma once

#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

/// One number for every side, or a list of `sides` numbers, each from `least` to 2^24.
Shape per_dimension(const Value& value, int sides, Count least);

struct ConvolutionOptions {
  Shape output;  ///< The result's sides, which stride, padding and dilation have decided.
  Count groups = 1;
  bool transposed = false;
};
/// `weight` is [out, in / groups, kernel…], or [in, out / groups, kernel…] when transposed.
Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const ConvolutionOptions& options);

/// `weight` and `bias` may be `None`.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias);
Tensor group_norm(const Tensor& input, Count groups, const Tensor& weight, const Tensor& bias);

/// `shape` is the result's.
Tensor max_pool(const Tensor& x, const Shape& shape);
Tensor avg_pool(const Tensor& x, const Shape& shape);
Tensor interpolate(const Tensor& input, const Shape& shape);

}  // namespace shardsim::model
