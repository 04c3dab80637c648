#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

bool is_real(Dtype dtype) { return dtype <= Dtype::fp8; }

/// torch.result_type. `Dtype` lists wider types first; a scalar tensor widens no other real one.
Dtype promoted(Operands inputs) {
  const Tensor* widest = *inputs.begin();
  for (const Tensor* x : inputs) {
    if (!*x) continue;
    const bool both_real = is_real(x->dtype) && is_real(widest->dtype);
    const bool one_scalar = (x->rank() == 0) != (widest->rank() == 0);
    if (both_real && one_scalar ? widest->rank() == 0 : x->dtype < widest->dtype) widest = x;
  }
  return widest->dtype;
}

/// The first operand that is not broadcast decides the result's layout, as in TensorIterator.
const Tensor* leading(Operands inputs, const Shape& shape) {
  const Count elements = shape.elements();
  for (const Tensor* x : inputs)
    if (*x && x->shape == shape && x->bytes() == elements * size_of(x->dtype)) return x;
  return nullptr;
}

/// Overwrites `x`.
Tensor in_place(const char* name, const Tensor& x, const Tensor& other = {}) {
  x.trace().launch(name, KernelClass::pointwise, {&x, &other, &x});
  return x;
}

}  // namespace

Tensor elementwise(const char* name, Operands inputs, std::optional<Dtype> dtype) {
  const Tensor& first = **inputs.begin();
  Shape shape = first.shape;
  bool plain = first.is_dense();
  Bytes read = 0;
  for (const Tensor* x : inputs) {
    if (!*x) continue;
    read += x->bytes();
    if (x->shape == first.shape && x->strides == first.strides) continue;
    plain = plain && x->shape == first.shape && x->is_contiguous() && first.is_contiguous();
    shape = broadcast(shape, x->shape);
  }
  const Dtype type = dtype ? *dtype : promoted(inputs);
  const Tensor* layout = plain ? &first : leading(inputs, shape);
  Trace& trace = first.trace();
  Tensor result = layout ? empty_like(*layout, type, name) : trace.empty(shape, type, name);
  for (const Tensor* x : inputs) trace.read(*x);
  trace.launch(
      name,
      {.kind = plain ? KernelClass::pointwise : KernelClass::strided, .dtype = type, .bytes = read},
      {&result});
  return result;
}

Tensor compute(const char* name, KernelClass kind, const Shape& shape, Dtype dtype,
               Operands inputs) {
  Trace& trace = (*inputs.begin())->trace();
  Tensor result = trace.empty(shape, dtype, name);
  trace.launch(name, {.kind = kind, .dtype = dtype, .bytes = result.bytes()}, inputs);
  return result;
}

Dispatch backward_dispatch(const Trace& trace) {
  return trace.modes.dispatch == Dispatch::python ? Dispatch::autograd : trace.modes.dispatch;
}

Tensor filled(Trace& trace, const Shape& shape, Dtype dtype, const char* name) {
  Tensor result = trace.empty(shape, dtype, name);
  trace.launch("fill_", KernelClass::pointwise, {&result});
  return result;
}

// --------------------------------------------------------------------------------------- binary

namespace {

constexpr auto add_backward = [](Backward& b) {
  b.give(0, b.grad());
  b.give(1, b.grad());
};

}  // namespace

Tensor operator+(const Tensor& a, const Tensor& b) {
  Op op({&a, &b});
  return op.finish(elementwise("add", {&a, &b}), add_backward);
}

Tensor add_in_place(const Tensor& a, const Tensor& b) {
  Op op({&a, &b});
  return op.finish(in_place("add_", a, b), add_backward);
}

Tensor add_to_slice(const Tensor& a, const Tensor& b) {
  Op op({&a, &b});
  in_place("add_", slice(a, -1, b.size(-1)), b);
  return op.finish(a, [](Backward& back) {
    back.give(0, back.grad());
    if (back.needs(1)) back.give(1, slice(back.grad(), -1, back.shape(1)[-1]));
  });
}

Tensor operator*(const Tensor& a, const Tensor& b) {
  Op op({&a, &b});
  op.save(a, b.requires_grad());
  op.save(b, a.requires_grad());
  return op.finish(elementwise("mul", {&a, &b}), [](Backward& back) {
    if (back.needs(1)) back.give(1, elementwise("mul", {&back.grad(), &back.saved(0)}));
    if (back.needs(0)) back.give(0, elementwise("mul", {&back.grad(), &back.saved(1)}));
  });
}

Tensor operator/(const Tensor& a, const Tensor& b) {
  Op op({&a, &b});
  op.save(a, b.requires_grad());
  op.save(b);
  return op.finish(elementwise("div", {&a, &b}), [](Backward& back) {
    if (back.needs(1)) {  // -grad * ((a / b) / b)
      const Tensor once = back.saved(0) / back.saved(1);
      const Tensor twice = once / back.saved(1);
      const Tensor negated = scale(back.grad());
      back.give(1, negated * twice);
    }
    if (back.needs(0)) back.give(0, back.grad() / back.saved(1));
  });
}

Tensor masked_fill(const Tensor& x, const Tensor& mask) {
  Op op({&x});
  op.save(mask);
  return op.finish(elementwise("masked_fill", {&x, &mask}, x.dtype), [](Backward& b) {
    b.give(0, elementwise("masked_fill", {&b.grad(), &b.saved(0)}, b.grad().dtype));
  });
}

// ---------------------------------------------------------------------------------------- unary

Tensor scale(const Tensor& x) {
  Op op({&x});
  return op.finish(elementwise("mul", {&x}), [](Backward& b) { b.give(0, scale(b.grad())); });
}

Tensor offset(const Tensor& x) {
  Op op({&x});
  return op.finish(elementwise("add", {&x}), pass_gradient);
}

Tensor pow(const Tensor& x) {
  const Tensor base = autocast_up(x);
  Op op({&base});
  op.save(base);
  return op.finish(elementwise("pow", {&base}), [](Backward& b) {  // grad * (n * x.pow(n - 1))
    const Tensor power =
        b.trace().behaviours().square_backward_copies ? pow(b.saved(0)) : b.saved(0);
    const Tensor slope = scale(power);
    b.give(0, b.grad() * slope);
  });
}

Tensor rsqrt(const Tensor& x) {
  const Tensor input = autocast_up(x);
  Op op({&input});
  Tensor result = elementwise("rsqrt", {&input});
  op.save(result);
  return op.finish(std::move(result), [](Backward& b) {  // -0.5 * grad * result.pow(3)
    const Tensor cube = pow(b.saved(0));
    const Tensor half = scale(b.grad());
    b.give(0, half * cube);
  });
}

Tensor unary(const Tensor& x, const char* name, const char* backward_name, Saves saves) {
  Op op({&x});
  if (saves == Saves::input) op.save(x);
  Tensor result = elementwise(name, {&x});
  if (saves == Saves::output) op.save(result);
  return op.finish(std::move(result), [backward_name](Backward& b) {
    b.give(0, elementwise(backward_name, {&b.grad(), &b.saved(0)}));
  });
}

Tensor tanh(const Tensor& x) { return unary(x, "tanh", "tanh_backward", Saves::output); }
Tensor sigmoid(const Tensor& x) { return unary(x, "sigmoid", "sigmoid_backward", Saves::output); }
Tensor relu(const Tensor& x) { return unary(x, "relu", "threshold_backward", Saves::output); }

Tensor relu_in_place(const Tensor& x) {
  Op op({&x});
  Tensor result = in_place("relu_", x);
  op.save(result);
  return op.finish(std::move(result), [is_view = x.is_view](Backward& b) {
    if (!is_view) return b.give(0, elementwise("threshold_backward", {&b.grad(), &b.saved(0)}));
    // Writing through a view goes by CopySlices, which copies the gradient twice and then back.
    const Tensor whole = clone(b.grad());
    const Tensor part = clone(whole);
    b.give(0, in_place("copy_", whole, elementwise("threshold_backward", {&part, &b.saved(0)})));
  });
}

Tensor dropout(const Tensor& x, double p) {
  if (p <= 0 || !x.trace().training()) return x;
  Op op({&x});
  Tensor result = empty_like(x, x.dtype, "dropout");
  const Tensor mask = empty_like(x, Dtype::boolean, "dropout mask");
  x.trace().launch("native_dropout", KernelClass::pointwise, {&x, &result, &mask});
  op.save(mask);
  return op.finish(std::move(result), [](Backward& b) {
    b.give(0, elementwise("native_dropout_backward", {&b.grad(), &b.saved(0)}));
  });
}

}  // namespace shardsim::model
