// The rarer pointwise operators and losses.
#pragma once

#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

/// `x *= number`; assign the result to `x`.
Tensor scale_in_place(const Tensor& x);
/// Between two numbers.
Tensor clamp(const Tensor& x);

/// The mean losses of F.mse_loss, F.l1_loss and F.binary_cross_entropy_with_logits.
Tensor mse_loss(const Tensor& output, const Tensor& target);
Tensor l1_loss(const Tensor& output, const Tensor& target);
Tensor bce_with_logits(const Tensor& output, const Tensor& target);

}  // namespace shardsim::model
