#include "sim/model/ops/extras.hpp"

#include <algorithm>
#include <limits>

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

Tensor operator-(const Tensor& a, const Tensor& b) {
  Op op({&a, &b});
  return op.finish(elementwise("sub", {&a, &b}), [](Backward& back) {
    if (back.needs(1)) back.give(1, scale(back.grad()));
    back.give(0, back.grad());
  });
}

Tensor exp(const Tensor& x) { return unary(autocast_up(x), "exp", "mul", Saves::output); }

Tensor softplus(const Tensor& x) {
  return unary(autocast_up(x), "softplus", "softplus_backward", Saves::input);
}

Tensor cumsum(const Tensor& x) {
  const auto kernel = [](const Tensor& input) {
    return compute("cumsum", KernelClass::reduction, input.shape, input.dtype, {&input});
  };
  const Tensor input = autocast_up(x);
  Op op({&input});
  return op.finish(kernel(input), [kernel](Backward& b) {  // grad.flip().cumsum().flip()
    const Tensor flipped = elementwise("flip", {&b.grad()});
    const Tensor summed = kernel(flipped);
    b.give(0, elementwise("flip", {&summed}));
  });
}

Tensor pad(const Tensor& x, int dim, Count length) {
  if (length == x.size(dim)) return clone(x);
  Op op({&x});
  return op.finish(
      compute("pad", KernelClass::strided, x.shape.with(dim, length), x.dtype, {&x}),
      [](Backward& b) {
        b.give(0, compute("pad", KernelClass::strided, b.shape(0), b.dtype(0), {&b.grad()}));
      });
}

Tensor repeat_interleave(const Tensor& x, int dim, Count times) {
  const Shape shape = x.shape.with(dim, x.size(dim) * times);
  Op op({&x});
  return op.finish(compute("repeat", KernelClass::strided, shape, x.dtype, {&x}),
                   [times](Backward& b) {
                     b.give(0, times == 1 ? b.grad()
                                          : compute("sum", KernelClass::reduction, b.shape(0),
                                                    b.dtype(0), {&b.grad()}));
                   });
}

Tensor gather(const Tensor& x, const Tensor& index) {
  return largest(also_reads(x, detach(x)), index);
}

Tensor largest(const Tensor& x, const Tensor& index) {
  Op op({&x});
  op.save(index);
  return op.finish(
      compute("gather", KernelClass::strided, index.shape, x.dtype, {&x, &index}), [](Backward& b) {
        b.give(0, compute("scatter", KernelClass::strided, b.shape(0), b.dtype(0), {&b.grad()}));
      });
}

Tensor masked_scatter(const Tensor& x, const Tensor& rows) {
  const Tensor mask = filled(x.trace(), x.shape.with(-1, 1), Dtype::boolean, "image mask");
  Op op({&x, &rows});
  op.save(mask);
  return op.finish(compute("masked_scatter", KernelClass::strided, x.shape, x.dtype, {&x, &rows}),
                   [](Backward& b) {
                     for (const int input : {0, 1}) {
                       if (b.needs(input))
                         b.give(input, compute("masked_select", KernelClass::strided,
                                               b.shape(input), b.dtype(input), {&b.grad()}));
                     }
                   });
}

Tensor also_reads(const Tensor& x, const Tensor& small) {
  Op op({&x, &small});
  op.save(small);
  return op.finish(x, [](Backward& b) {
    b.give(0, b.grad());
    if (b.needs(1)) b.give(1, b.trace().empty(b.shape(1), b.dtype(1), "gradient"));
  });
}

void add_launches(Trace& trace, Count launches) {
  constexpr Count most = std::numeric_limits<decltype(Kernel::launches)>::max();
  for (; launches > 0; launches -= most)
    trace.launch("small kernels",
                 {.launches = static_cast<std::uint16_t>(std::min(launches, most))}, {});
}

Tensor loop_launches(const Tensor& x, Count forward, Count backward) {
  Op op({&x});
  add_launches(x.trace(), forward);
  return op.finish(x, [backward](Backward& b) {
    add_launches(b.trace(), backward);
    b.give(0, b.grad());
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
