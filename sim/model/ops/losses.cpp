#include "sim/model/ops/losses.hpp"

#include <algorithm>
#include <bit>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"
#include "sim/model/ops/projection.hpp"

namespace shardsim::model {
namespace {

/// Of one fp32 value per token: the maximum, the label's logit, the sum of exponentials.
void reduce_statistics(Trace& trace, Count tokens, int times) {
  for (int i = 0; i < times; ++i)
    trace.transfer(TransferKind::all_reduce, tokens * size_of(Dtype::fp32), Axis::tensor);
}

Tensor scalar_loss(const Tensor& labels) {
  return compute("loss", KernelClass::reduction, {}, Dtype::fp32, {&labels});
}

}  // namespace

Tensor megatron_cross_entropy(const Tensor& logits, const Tensor& labels,
                              bool vocabulary_parallel) {
  Trace& trace = logits.trace();
  Op op({&logits});
  const Tensor wide = to(logits, Dtype::fp32);
  trace.rename(wide, "fp32 logits");
  trace.launch("max", KernelClass::reduction, {&wide});
  if (vocabulary_parallel) reduce_statistics(trace, logits.size(0), 1);
  trace.launch("sub_", KernelClass::strided, {&wide, &wide});
  trace.launch("exp", KernelClass::pointwise, {&wide, &wide});
  trace.launch("sum", KernelClass::reduction, {&wide});
  if (vocabulary_parallel) reduce_statistics(trace, logits.size(0), 2);
  trace.launch("div_", KernelClass::strided, {&wide, &wide});
  op.save(wide);
  return op.finish(scalar_loss(labels), [](Backward& b) {
    b.trace().launch("mul_", KernelClass::strided, {&b.saved(0), &b.saved(0)});
    b.give(0, detach(b.saved(0)));
  });
}

Tensor fused_cross_entropy(const Tensor& logits, const Tensor& labels, bool vocabulary_parallel) {
  Trace& trace = logits.trace();
  const Override dispatch(trace.modes.dispatch, trace.fused_dispatch());
  Op op({&logits});
  op.save(logits);
  op.save(
      compute("logsumexp", KernelClass::reduction, labels.shape, Dtype::fp32, {&logits, &labels}));
  if (vocabulary_parallel) reduce_statistics(trace, logits.size(0), 2);
  return op.finish(scalar_loss(labels), [](Backward& b) {
    Trace& t = b.trace();
    const Override issuer(t.modes.dispatch, t.fused_dispatch());
    // Transformer Engine's and Liger's kernels write the gradient over the logits.
    const Tensor& saved = b.saved(0);
    const Tensor gradient = t.workload().kernels == Kernels::fused
                                ? detach(saved)
                                : t.empty(saved.shape, saved.dtype, "logit gradient");
    t.launch("cross_entropy_backward", KernelClass::reduction, {&saved, &gradient});
    b.give(0, gradient);
  });
}

Tensor dtensor_cross_entropy(const Tensor& logits, const Tensor& labels) {
  Trace& trace = logits.trace();
  Op op({&logits});
  const Tensor largest =
      compute("max", KernelClass::reduction, logits.shape.with(1, 1), logits.dtype, {&logits});
  const Tensor shifted = elementwise("sub", {&logits, &largest});
  const Tensor total = sum(elementwise("exp", {&shifted}), 1);
  reduce_statistics(trace, logits.size(0), 3);
  op.save(elementwise("log_softmax", {&shifted, &total}));
  return op.finish(scalar_loss(labels), [](Backward& b) {
    const Override issuer(b.trace().modes.dispatch, Dispatch::autograd);
    const Tensor picked = filled(b.trace(), b.shape(0), b.dtype(0), "loss gradient");
    Tensor gradient = elementwise("exp", {&b.saved(0)});
    gradient = picked + gradient;
    b.give(0, scale(gradient));
  });
}

Tensor fused_linear_cross_entropy(const Tensor& hidden, const Tensor& weight, const Tensor& bias,
                                  const Tensor& labels) {
  Trace& trace = hidden.trace();
  const Dtype dtype = trace.modes.autocast.value_or(weight.dtype);
  const Count tokens = hidden.size(0), features = hidden.size(1), classes = weight.size(0);
  // A chunk's logits take about as much memory as all the hidden states.
  const auto even = static_cast<std::uint64_t>(ceil_div(tokens, ceil_div(classes, features)));
  const Count rows = std::min(tokens, static_cast<Count>(std::bit_ceil(even)));
  const Count chunks = ceil_div(tokens, rows);
  const Tensor matrix = autocast_down(detach(weight));

  const Override dispatch(trace.modes.dispatch, trace.fused_dispatch());
  Op op({&hidden, &weight, &bias});
  std::array<Tensor, 3> gradients;
  for (int i = 0; const Tensor* x : {&hidden, &weight, &bias}) {
    if (op.recorded() && x->requires_grad())
      gradients[i] = filled(trace, x->shape, x->dtype, "gradient");
    op.save(gradients[i++]);
  }

  const Tensor logits = trace.empty({rows, classes}, dtype, "logits chunk");
  const auto for_each_chunk = [&](const char* name, Kernel kernel, Bytes bytes) {
    kernel.launches = launch_count(chunks);
    kernel.flops = kernel.flops / rows * tokens;
    kernel.bytes = Shape::product(chunks, bytes);
    kernel.aligned = rows_align(dtype, {classes, features});
    trace.launch(name, kernel, {});
  };
  const Bytes operands = logits.bytes() + matrix.bytes();
  for_each_chunk("mm", matmul_kernel(trace, dtype, 1, rows, classes, features), operands);
  for_each_chunk("cross_entropy", {.kind = KernelClass::reduction, .dtype = dtype},
                 3 * logits.bytes());
  if (trace.strategy().tp > 1) reduce_statistics(trace, tokens, 2);
  if (gradients[0])
    for_each_chunk("mm", matmul_kernel(trace, dtype, 1, rows, features, classes), operands);
  if (gradients[1]) {
    const Tensor part = trace.empty(weight.shape, dtype, "weight gradient");
    for_each_chunk("mm", matmul_kernel(trace, dtype, 1, classes, features, rows), operands);
    for_each_chunk("add_", {.dtype = weight.dtype}, part.bytes() + 2 * weight.bytes());
  }
  return op.finish(scalar_loss(labels), [](Backward& b) {
    b.trace().host_sync();  // It asks whether the loss's gradient is 1.
    for (int i = 0; i < 3; ++i) b.give(i, b.saved(i));
  });
}

}  // namespace shardsim::model
