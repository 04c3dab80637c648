#include "sim/model/ops/extras.hpp"

#include "sim/model/autograd/op.hpp"

namespace shardsim::model {
namespace {

/// A loss that ATen computes for each element, into `scratch` tensors of its own, and then
/// averages. Backward takes `steps` kernels, each into a new tensor.
Tensor mean_loss(const char* name, const Tensor& output, const Tensor& target, int scratch,
                 int steps) {
  const Tensor x = autocast_up(output);
  const Tensor y = autocast_up(target);
  Op op({&x});
  op.save(x);
  op.save(y);
  const Tensor each = x.trace().workspace(scratch * x.bytes(), name);
  x.trace().launch(name, KernelClass::pointwise, {&x, &y, &each});
  return op.finish(compute("mean", KernelClass::reduction, {}, x.dtype, {&each}), [=](Backward& b) {
    Tensor gradient = elementwise("loss gradient", {&b.saved(0), &b.saved(1)});
    for (int step = 1; step < steps; ++step)
      gradient = elementwise("loss gradient", {&gradient, &b.saved(1)});
    b.give(0, std::move(gradient));
  });
}

}  // namespace

Tensor scale_in_place(const Tensor& x) {
  Op op({&x});
  x.trace().launch("mul_", KernelClass::pointwise, {&x, &x});
  return op.finish(detach(x), [](Backward& b) { b.give(0, elementwise("mul", {&b.grad()})); });
}

Tensor clamp(const Tensor& x) {
  Op op({&x});
  op.save(x);
  return op.finish(elementwise("clamp", {&x}), [](Backward& b) {
    const Tensor above = elementwise("ge", {&b.saved(0)}, Dtype::boolean);
    const Tensor below = elementwise("le", {&b.saved(0)}, Dtype::boolean);
    b.give(0, elementwise("where", {&b.grad(), &above, &below}, b.grad().dtype));
  });
}

Tensor mse_loss(const Tensor& output, const Tensor& target) {
  return mean_loss("mse_loss", output, target, 1, 1);
}

Tensor l1_loss(const Tensor& output, const Tensor& target) {
  const Tensor difference = autocast_up(output) + target;
  const Tensor distance = unary(difference, "abs", "abs_backward", Saves::input);
  return mean(reshape(distance, {-1}), 0);
}

Tensor bce_with_logits(const Tensor& output, const Tensor& target) {
  return mean_loss("binary_cross_entropy_with_logits", output, target, 2, 2);
}

}  // namespace shardsim::model
