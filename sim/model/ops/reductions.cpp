#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// softmax and log_softmax, which save their result.
Tensor normalised(const Tensor& x, Dtype dtype, bool logarithm) {
  Op op({&x});
  Tensor result =
      compute(logarithm ? "log_softmax" : "softmax", KernelClass::reduction, x.shape, dtype, {&x});
  op.save(result);
  return op.finish(
      std::move(result), [logarithm, dispatch = backward_dispatch(x.trace())](Backward& b) {
        Trace& trace = b.trace();
        const Override issuer(trace.modes.dispatch, dispatch);
        const Tensor& output = b.saved(0);
        // cuda/SoftMax.cu, softmax_backward_cuda_out, starts with `grad * output`.
        Tensor product;
        if (!logarithm && !trace.fusing()) {
          product = trace.workspace(output.bytes(), "softmax scratch");
          trace.launch("mul", KernelClass::pointwise, {&b.grad(), &output, &product});
        }
        b.give(0, compute(logarithm ? "log_softmax_backward" : "softmax_backward",
                          KernelClass::reduction, output.shape, b.dtype(0), {&b.grad(), &output}));
      });
}

Tensor nll_loss(const Tensor& log_probabilities, const Tensor& labels) {
  const Tensor x = autocast_up(log_probabilities);
  Op op({&x});
  op.save(x);
  op.save(labels);
  Tensor loss = compute("loss", KernelClass::reduction, {}, x.dtype, {&labels});
  op.save(x.trace().empty({}, x.dtype, "total weight"));
  return op.finish(std::move(loss), [dispatch = backward_dispatch(x.trace())](Backward& b) {
    const Override issuer(b.trace().modes.dispatch, dispatch);
    Tensor gradient = filled(b.trace(), b.shape(0), b.dtype(0), "loss gradient");
    b.trace().launch("nll_loss_backward", KernelClass::strided, {&b.grad(), &b.saved(1)});
    b.give(0, std::move(gradient));
  });
}

}  // namespace

Tensor sum(const Tensor& x, int dim) {
  const Dtype dtype = x.trace().modes.autocast && x.dtype <= Dtype::fp16 ? Dtype::fp32 : x.dtype;
  Op op({&x});
  return op.finish(compute("sum", KernelClass::reduction, x.shape.with(dim, 1), dtype, {&x}),
                   [](Backward& b) { b.give(0, expand(b.grad(), b.shape(0))); });
}

Tensor mean(const Tensor& x, int dim) {
  Op op({&x});
  return op.finish(compute("mean", KernelClass::reduction, x.shape.with(dim, 1), x.dtype, {&x}),
                   [](Backward& b) { b.give(0, scale(expand(b.grad(), b.shape(0)))); });
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  if (x.shape == shape) return x;
  ensure(broadcast(x.shape, shape) == x.shape, "a gradient has its input's shape, or a broadcast");
  return compute("sum", KernelClass::reduction, shape, x.dtype, {&x});
}

Tensor softmax(const Tensor& x, std::optional<Dtype> dtype) {
  const Dtype result = dtype.value_or(x.trace().modes.autocast ? Dtype::fp32 : x.dtype);
  // The kernel widens fp16 by itself (`half_to_float`), but not bf16.
  const Tensor input = x.dtype == Dtype::fp16 && result == Dtype::fp32 ? x : to(x, result);
  return normalised(input, result, false);
}

Tensor log_softmax(const Tensor& x) { return normalised(x, x.dtype, true); }

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, int dims) {
  const Tensor b = autocast_up(bias);
  const Tensor w = autocast_up(weight);
  return normalise(autocast_up(x), w, b, {.name = "layer_norm", .dims = dims, .statistics = 2});
}

Tensor normalise(const Tensor& x, const Tensor& weight, const Tensor& bias,
                 const Normalisation& how) {
  Trace& trace = x.trace();
  const Override dispatch(trace.modes.dispatch,
                          how.extension ? trace.fused_dispatch() : trace.modes.dispatch);
  Op op({&x, &weight, &bias});
  op.save(x);
  op.save(weight);
  Shape rows = x.shape;
  for (int dim = 1; dim <= how.dims; ++dim) rows[-dim] = 1;
  Tensor result = compute(how.name, KernelClass::reduction, x.shape, x.dtype, {&x, &weight, &bias});
  const Tensor rstd = trace.empty(rows, Dtype::fp32, "norm statistics");
  const Tensor mean =
      how.statistics > 1 ? trace.empty(rows, Dtype::fp32, "norm statistics") : Tensor{};
  op.save(rstd);
  op.save(mean);
  return op.finish(std::move(result), [extension = how.extension](Backward& b) {
    Trace& t = b.trace();
    const Override issuer(t.modes.dispatch, extension ? t.fused_dispatch() : t.modes.dispatch);
    const Tensor& input = b.saved(0);
    if (b.needs(0))
      b.give(0, compute("norm_backward", KernelClass::reduction, input.shape, input.dtype,
                        {&b.grad(), &input}));
    for (const int i : {1, 2})
      if (b.needs(i)) b.give(i, t.empty(b.shape(i), b.dtype(i), "gradient"));
    // ATen reads both again for the weights; fused kernels sum as they go.
    if (b.needs(1) && !t.fusing())
      t.launch("norm_weight_backward", KernelClass::reduction, {&b.grad(), &input});
  });
}

// cross_entropy_loss passes its input's dtype to log_softmax, so autocast widens only nll_loss.
Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  return nll_loss(normalised(logits, logits.dtype, true), labels);
}

}  // namespace shardsim::model
