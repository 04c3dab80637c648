#include "sim/model/ops/vision.hpp"

#include "sim/model/autograd/op.hpp"

namespace shardsim::model {
namespace {

Count volume(const Shape& shape) { return shape.elements() / (shape[0] * shape[1]); }

Kernel implicit_matmul(const Trace& trace, Dtype dtype, Count groups, Count m, Count n, Count k) {
  Kernel kernel = matmul_kernel(trace, dtype, groups, m, n, k);
  kernel.kind = KernelClass::convolution;
  // torch.backends.cudnn.allow_tf32 is on by default, unlike its twin for matmuls.
  if (dtype == Dtype::fp32) kernel.dtype = Dtype::tf32;
  return kernel;
}

/// A convolution as `groups` products of [positions, taps] by [taps, filters]. A transposed one is
/// the input gradient of the convolution that runs the other way.
struct Geometry {
  Count groups, positions, filters, taps;

  [[nodiscard]] Kernel gather(const Trace& trace, Dtype dtype) const {
    return implicit_matmul(trace, dtype, groups, positions, filters, taps);
  }
  [[nodiscard]] Kernel weight_gradient(const Trace& trace, Dtype dtype) const {
    Kernel kernel = implicit_matmul(trace, dtype, groups, filters, taps, positions);
    // FlopCounterMode counts this product as if there were one group.
    kernel.flops = Shape::product(kernel.flops, groups);
    kernel.useful = 1 / static_cast<float>(groups);
    return kernel;
  }
};

void convolution_backward(Backward& b, const Geometry& geometry) {
  Trace& trace = b.trace();
  const Tensor &grad = b.grad(), &x = b.saved(0), &weight = b.saved(1);
  if (b.needs(0)) {
    Tensor result = trace.empty(x.shape, x.dtype, "convolution input gradient");
    trace.launch("convolution_backward", geometry.gather(trace, x.dtype),
                 {&grad, &weight, &result});
    b.give(0, std::move(result));
  }
  if (b.needs(1)) {
    Tensor result = trace.empty(weight.shape, x.dtype, "convolution weight gradient");
    trace.launch("convolution_backward", geometry.weight_gradient(trace, x.dtype),
                 {&grad, &x, &result});
    b.give(1, std::move(result));
  }
  if (b.needs(2)) b.give(2, compute("sum", KernelClass::reduction, b.shape(2), x.dtype, {&grad}));
}

/// A norm that keeps its input, and an fp32 mean and inverse deviation for each of `statistics`.
/// It reads its input twice each way: once for the statistics, once to apply them.
Tensor normalize(const char* name, const char* backward_name, const Tensor& x, const Tensor& weight,
                 const Tensor& bias, Count statistics, KernelClass kind) {
  Trace& trace = x.trace();
  Op op({&x, &weight, &bias});
  op.save(x);
  op.save(weight);
  Tensor output = trace.empty(x.shape, x.dtype, name);
  const Tensor centre = trace.empty({statistics}, Dtype::fp32, "mean");
  const Tensor spread = trace.empty({statistics}, Dtype::fp32, "inverse deviation");
  trace.launch(name, kind, {&x, &x, &output, &centre, &spread});
  op.save(centre);
  op.save(spread);
  return op.finish(std::move(output), [=](Backward& b) {
    const Tensor &grad = b.grad(), &input = b.saved(0);
    b.give(0,
           compute(backward_name, kind, input.shape, input.dtype, {&grad, &input, &grad, &input}));
    for (const int affine : {1, 2})
      if (b.needs(affine))
        b.give(affine, b.trace().empty(b.shape(affine), b.dtype(affine), backward_name));
  });
}

/// Tensor.repeat.
Tensor repeat(const Tensor& x, Count times) {
  if (!x) return x;
  return reshape(clone(expand(unsqueeze(x, 0), {times, x.size(0)})), {-1});
}

/// One kernel each way between two shapes. Backward reads whatever `op` has saved.
Tensor resample(Op& op, Tensor output, const char* backward_name) {
  return op.finish(std::move(output), [=](Backward& b) {
    b.give(0, compute(backward_name, KernelClass::strided, b.shape(0), b.dtype(0),
                      {&b.grad(), &b.saved(0)}));
  });
}

}  // namespace

Shape per_dimension(const Value& value, int sides, Count least) {
  if (value.is_list() && std::ssize(value.items()) != sides)
    throw InputError(value.where(),
                     "{} has {} numbers for {} sides; give one for each, or one for all",
                     value.to_string(), value.items().size(), sides);
  Shape sizes;
  for (int side = 0; side < sides; ++side)
    sizes.push_back((value.is_list() ? value.items()[side] : value).as_count(least, 1 << 24));
  return sizes;
}

Tensor convolution(const Tensor& input, const Tensor& weight, const Tensor& bias,
                   const ConvolutionOptions& options) {
  const Tensor b = autocast_down(bias);
  const Tensor w = autocast_down(weight);
  const Tensor x = autocast_down(input);
  Trace& trace = x.trace();
  const Count channels = options.transposed ? w.size(1) * options.groups : w.size(0);
  const Shape shape = options.output.inserting(0, channels).inserting(0, x.size(0));
  const Geometry geometry{options.groups, x.size(0) * volume(options.transposed ? x.shape : shape),
                          w.size(0) / options.groups, w.size(1) * volume(w.shape)};
  Op op({&x, &w, &b});
  op.save(x);
  op.save(w);
  Tensor output = trace.empty(shape, w.dtype, "convolution output");
  trace.launch("convolution", geometry.gather(trace, w.dtype), {&x, &w, &output});
  if (b) trace.launch("add_", KernelClass::strided, {&output, &b, &output});
  return op.finish(std::move(output),
                   [=](Backward& backward) { convolution_backward(backward, geometry); });
}

/// In profiler traces, each of cuDNN's two passes runs at the pace of a pointwise kernel.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return normalize("batch_norm", "batch_norm_backward", x, weight, bias, x.size(1),
                   KernelClass::pointwise);
}

/// at::instance_norm is a batch norm over one sample that has all the channels, so its result is a
/// view.
Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Tensor weights = repeat(weight, x.size(0));
  const Tensor biases = repeat(bias, x.size(0));
  const Tensor merged = reshape(contiguous(x), {1, x.size(0) * x.size(1), -1});
  return reshape(batch_norm(merged, weights, biases), x.shape);
}

Tensor group_norm(const Tensor& input, Count groups, const Tensor& weight, const Tensor& bias) {
  const Tensor b = autocast_up(bias);
  const Tensor w = autocast_up(weight);
  const Tensor x = contiguous(autocast_up(input));
  return normalize("group_norm", "group_norm_backward", x, w, b, x.size(0) * groups,
                   KernelClass::reduction);
}

Tensor max_pool(const Tensor& x, const Shape& shape) {
  Trace& trace = x.trace();
  Op op({&x});
  Tensor output = trace.empty(shape, x.dtype, "max_pool");
  const Tensor indices = trace.empty(shape, Dtype::int64, "max_pool indices");
  trace.launch("max_pool", KernelClass::strided, {&x, &output, &indices});
  op.save(indices);
  op.save(x);
  return resample(op, std::move(output), "max_pool_backward");
}

Tensor avg_pool(const Tensor& x, const Shape& shape) {
  Op op({&x});
  op.save({});
  op.save(x);
  return resample(op, compute("avg_pool", KernelClass::strided, shape, x.dtype, {&x}),
                  "avg_pool_backward");
}

Tensor interpolate(const Tensor& input, const Shape& shape) {
  const Tensor x = autocast_up(input);
  Op op({&x});
  op.save({});
  return resample(op, compute("upsample", KernelClass::strided, shape, x.dtype, {&x}),
                  "upsample_backward");
}

}  // namespace shardsim::model
