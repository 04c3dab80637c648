// transformers/activations.py, statement by statement.
#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// 1 + tanh(inner), taking over its argument as Python's expression does.
Tensor one_plus_tanh(Tensor inner) {
  inner = tanh(inner);
  return offset(inner);
}

Tensor gelu_new(const Tensor& x) {
  const Tensor half = scale(x);
  Tensor y = pow(x);
  y = scale(y);
  y = x + y;
  y = scale(y);
  y = one_plus_tanh(std::move(y));
  return half * y;
}

/// c * x * (1 + d * x * x)
Tensor cubic(const Tensor& x) {
  const Tensor linear_part = scale(x);
  Tensor y = scale(x);
  y = y * x;
  y = offset(y);
  return linear_part * y;
}

Tensor gelu_fast(const Tensor& x) {
  const Tensor half = scale(x);
  const Tensor y = one_plus_tanh(cubic(x));
  return half * y;
}

/// modeling_bloom.py, bloom_gelu_back.
Tensor bloom_gelu_gradient(const Tensor& grad, const Tensor& x) {
  Tensor t = cubic(x);
  t = tanh(t);
  Tensor slope = scale(x);
  {
    Tensor a = t * t;
    a = offset(a);
    Tensor b = scale(x);
    b = b * x;
    b = offset(b);
    a = a * b;
    b = {};
    slope = slope * a;
  }
  Tensor rest = offset(t);
  rest = scale(rest);
  slope = slope + rest;
  rest = {};
  return slope * grad;
}

Tensor gelu_bloom(const Tensor& x) {
  Op op({&x});
  Tensor result = gelu_fast(x);
  op.save(x);
  return op.finish(std::move(result),
                   [](Backward& b) { b.give(0, bloom_gelu_gradient(b.grad(), b.saved(0))); });
}

Tensor quick_gelu(const Tensor& x) {
  Tensor y = scale(x);
  y = sigmoid(y);
  return x * y;
}

}  // namespace

Tensor activate(const Tensor& x, Activation activation) {
  if (activation >= Activation::gelu_new && x.trace().fusing())
    return unary(x, "activation", "activation_backward", Saves::input);
  const bool is_tanh_gelu =
      activation == Activation::gelu_new || activation == Activation::gelu_fast;
  if (is_tanh_gelu && x.trace().behaviours().tanh_gelu_is_one_kernel) activation = Activation::gelu;
  switch (activation) {
    case Activation::relu:
      return relu(x);
    case Activation::gelu:
      return unary(x, "gelu", "gelu_backward", Saves::input);
    case Activation::silu:
      return unary(x, "silu", "silu_backward", Saves::input);
    case Activation::tanh:
      return tanh(x);
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::gelu_new:
      return gelu_new(x);
    case Activation::gelu_fast:
      return gelu_fast(x);
    case Activation::quick_gelu:
      return quick_gelu(x);
    case Activation::relu_squared:
      return pow(relu(x));
    case Activation::gelu_bloom:
      return gelu_bloom(x);
  }
  broken_invariant("every activation is handled");
}

Tensor gated_activation(const Tensor& gate, const Tensor& up, Activation activation) {
  Trace& trace = gate.trace();
  const Shape shape = up ? gate.shape : gate.shape.with(-1, gate.size(-1) / 2);
  if (!trace.fusing()) {
    if (up) return activate(gate, activation) * up;
    const std::vector<Tensor> halves = split(gate, -1, {shape[-1], shape[-1]});
    return gated_activation(halves[0], halves[1], activation);
  }

  const Override dispatch(trace.modes.dispatch, trace.fused_dispatch());
  Op op({&gate, &up});
  op.save(gate);
  op.save(up);
  Tensor result =
      compute("gated activation", KernelClass::pointwise, shape, gate.dtype, {&gate, &up});
  return op.finish(std::move(result), [](Backward& b) {
    Trace& t = b.trace();
    const Override issuer(t.modes.dispatch, t.fused_dispatch());
    // Liger's and Inductor's kernels overwrite their inputs; Megatron's does not.
    const auto gradient = [&](const Tensor& x) {
      return x && t.blueprint().megatron_core()
                 ? t.empty(x.shape, x.dtype, "gated activation gradient")
                 : detach(x);
    };
    const Tensor of_gate = gradient(b.saved(0));
    const Tensor of_up = gradient(b.saved(1));
    t.launch("gated_activation_backward", KernelClass::pointwise,
             {&b.grad(), &b.saved(0), &b.saved(1), &of_gate, &of_up});
    b.give(0, of_gate);
    b.give(1, of_up);
  });
}

}  // namespace shardsim::model
