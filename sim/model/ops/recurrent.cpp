#include "sim/model/ops/recurrent.hpp"

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/vision.hpp"

namespace shardsim::model {
namespace {

/// causal_conv1d_fn, which saves only its input.
Tensor fused_causal_conv(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  Trace& trace = x.trace();
  const Override dispatch(trace.modes.dispatch, Dispatch::extension);
  Op op({&x, &weight, &bias});
  op.save(x);
  return op.finish(
      compute("causal_conv1d", KernelClass::pointwise, x.shape, x.dtype, {&x, &weight}),
      [](Backward& b) {
        b.give(0, compute("causal_conv1d_backward", KernelClass::reduction, b.grad().shape,
                          b.grad().dtype, {&b.grad(), &b.saved(0)}));
        for (const int input : {1, 2})
          if (b.needs(input))
            b.give(input, b.trace().empty(b.shape(input), b.dtype(input), "gradient"));
      });
}

}  // namespace

bool fuses_scans(const Trace& trace) {
  return trace.workload().kernels == Kernels::fused || trace.blueprint().megatron_core();
}

Tensor causal_conv(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  if (fuses_scans(x.trace())) return fused_causal_conv(x, weight, bias);
  const Count tokens = x.size(1), padded = tokens + weight.size(2) - 1;
  Tensor y = to(transpose(x, 1, 2), weight.dtype);
  y = convolution(y, weight, bias, {.output = {padded}, .groups = x.size(2)});
  y = activate(slice(y, 2, tokens), Activation::silu);
  return transpose(to(y, x.dtype), 1, 2);
}

void cache_state(Trace& trace, const Shape& state, const Tensor& conv_input, Count taps) {
  if (!trace.caching() || trace.pass() > (trace.settings().resumes ? 1 : 0)) return;
  const auto make = [&](const Shape& shape, Dtype dtype) {
    return trace.settings().resumes ? trace.empty(shape, dtype, earlier_cache_name)
                                    : filled(trace, shape, dtype, "recurrent state");
  };
  trace.cache(trace.module(), 0) = make(state, Dtype::fp32);
  trace.cache(trace.module(), 1) = make(conv_input.shape.with(1, taps), conv_input.dtype);
}

Tensor recurrent_step(const Tensor& like, const Shape& state) {
  Trace& trace = like.trace();
  const Tensor cached = trace.external(state, Dtype::fp32);
  if (fuses_scans(trace))
    return compute("recurrent step", KernelClass::reduction, like.shape, like.dtype,
                   {&like, &cached, &cached});
  // The fallback decays the state, adds an outer product, copies it back and multiplies it out.
  const Tensor decayed = scale(cached);
  const Tensor update = filled(trace, state, Dtype::fp32, "state update");
  const Tensor next = decayed + update;
  trace.launch("copy_", KernelClass::pointwise, {&next, &cached});
  constexpr Count kernels_on_vectors = 20;
  add_launches(trace, kernels_on_vectors);
  return compute("recurrent step", KernelClass::reduction, like.shape, like.dtype, {&next});
}

}  // namespace shardsim::model
