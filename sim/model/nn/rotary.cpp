#include "sim/model/nn/rotary.hpp"

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

Tensor rotate_half(const Tensor& x) {
  const Count half = x.size(-1) / 2;
  const Tensor first = slice(x, -1, half);
  const Tensor second = slice(x, -1, x.size(-1) - half);
  const Tensor negated = scale(second);
  return cat({&negated, &first}, -1);
}

/// x * cos + rotate_half(x) * sin
Tensor rotate(const Tensor& x, const Angles& angles) {
  const Tensor straight = x * angles.cos;
  Tensor turned = rotate_half(x);
  turned = turned * angles.sin;
  return straight + turned;
}

Tensor rotate_leading(const Tensor& x, const Angles& angles) {
  const Count features = angles.cos.size(-1);
  const Tensor leading = slice(x, -1, features);
  const Tensor rest = slice(x, -1, x.size(-1) - features);
  const Tensor rotated = rotate(leading, angles);
  return cat({&rotated, &rest}, -1);
}

/// One kernel each way, which saves only the angles.
Tensor rotate_fused(const Tensor& x, const Angles& angles) {
  const auto kernel = [](const Tensor& input, const Tensor& cos, const Tensor& sin) {
    Trace& trace = input.trace();
    const Override dispatch(trace.modes.dispatch, trace.fused_dispatch());
    Tensor result = empty_like(input, input.dtype, "rotated");
    trace.launch("rope", KernelClass::pointwise, {&input, &cos, &sin, &result});
    return result;
  };
  Op op({&x});
  op.save(angles.cos);
  op.save(angles.sin);
  return op.finish(kernel(x, angles.cos, angles.sin),
                   [kernel](Backward& b) { b.give(0, kernel(b.grad(), b.saved(0), b.saved(1))); });
}

}  // namespace

Rotary::Rotary(const Scope& parent, std::string_view name, Count features)
    : features_(round_up(features, 2)) {
  const Scope scope = parent.child(name);
  id_ = scope.id();
  const Bytes frequencies = features_ / 2 * size_of(Dtype::fp32);
  scope.buffer(frequencies);  // inv_freq
  scope.buffer(frequencies);  // original_inv_freq
}

Angles Rotary::operator()(Trace& trace, Dtype dtype, Count samples, Count tokens) const {
  const Call call(trace, id_);
  const Shape shape{samples, 1, tokens, features_};
  if (trace.blueprint().megatron_core()) {  // It computes the table once.
    const Tensor table = trace.external(shape, dtype);
    return {table, table};
  }
  const Override off(trace.modes.autocast, {});
  const Tensor positions = filled(trace, {1, 1, samples * tokens}, Dtype::fp32, "positions");
  const Tensor product = matmul(trace.external({1, features_ / 2, 1}, Dtype::fp32), positions);
  const Tensor frequencies = transpose(product, 1, 2);
  const Tensor angles = reshape(cat({&frequencies, &frequencies}, -1), shape);
  const Tensor cos = scale(elementwise("cos", {&angles}));
  const Tensor sin = scale(elementwise("sin", {&angles}));
  return {to(cos, dtype), to(sin, dtype)};
}

Tensor rotated(const Tensor& x, const Angles& angles, Rotation rotation) {
  if (x.trace().fusing()) return rotate_fused(x, angles);
  const bool partial = angles.cos.size(-1) < x.size(-1);
  const auto apply = partial || rotation == Rotation::joined || rotation == Rotation::interleaved
                         ? rotate_leading
                         : rotate;
  if (rotation <= Rotation::interleaved) return apply(x, angles);
  const Tensor input = rotation == Rotation::fp32_angles ? x : to(x, Dtype::fp32);
  const Tensor result = rotation == Rotation::complex ? input * angles.cos : apply(input, angles);
  return to(result, x.dtype);
}

void apply_rotary(Tensor& q, Tensor& k, const Angles& angles, Rotation rotation) {
  Angles own = angles;
  if (rotation == Rotation::interleaved && !q.trace().fusing())
    own = {clone(angles.cos), clone(angles.sin)};
  Tensor queries = rotated(q, own, rotation);
  k = rotated(k, own, rotation);
  q = std::move(queries);
}

}  // namespace shardsim::model
