// The rarer operators and losses.
#pragma once

#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

/// `x *= number`; assign the result to `x`.
Tensor scale_in_place(const Tensor& x);
/// Between two numbers.
Tensor clamp(const Tensor& x);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor exp(const Tensor& x);
Tensor softplus(const Tensor& x);
/// Over any one dimension.
Tensor cumsum(const Tensor& x);
/// F.pad, which copies even if `length` is the size that `dim` has.
Tensor pad(const Tensor& x, int dim, Count length);
/// A contiguous copy with each entry of `dim` repeated.
Tensor repeat_interleave(const Tensor& x, int dim, Count times);
/// The values of `topk` or `max`, with the shape of `index`.
Tensor largest(const Tensor& x, const Tensor& index);
/// torch.gather, which saves `x` too.
Tensor gather(const Tensor& x, const Tensor& index);
/// `x` with some of its rows replaced by `rows`.
Tensor masked_scatter(const Tensor& x, const Tensor& rows);

/// `x` itself, for a kernel that also reads a `small` tensor and so gives it a gradient.
Tensor also_reads(const Tensor& x, const Tensor& small);
/// `x` itself, after the further kernel launches of a Python loop whose work is already counted.
Tensor loop_launches(const Tensor& x, Count forward, Count backward);
/// Adds launches that do no work of their own.
void add_launches(Trace& trace, Count launches);

/// The mean losses of F.mse_loss, F.l1_loss and F.binary_cross_entropy_with_logits.
Tensor mse_loss(const Tensor& output, const Tensor& target);
Tensor l1_loss(const Tensor& output, const Tensor& target);
Tensor bce_with_logits(const Tensor& output, const Tensor& target);

}  // namespace shardsim::model
