#include "sim/model/nn/norm.hpp"

#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

Tensor mean_square(const Tensor& x) {
  const Tensor squares = pow(x);
  return mean(squares, -1);
}

/// x * rsqrt(variance + eps)
Tensor over_deviation(const Tensor& x, const Tensor& variance) {
  Tensor inverse = offset(variance);
  inverse = rsqrt(inverse);
  return x * inverse;
}

Tensor llama_rms_norm(const Tensor& x, const Tensor& weight) {
  Tensor y = to(x, Dtype::fp32);
  const Tensor variance = mean_square(y);
  y = over_deviation(y, variance);
  return weight * to(y, x.dtype);
}

Tensor gemma_rms_norm(const Tensor& x, const Tensor& weight) {
  Tensor y = to(x, Dtype::fp32);
  y = over_deviation(y, mean_square(y));
  y = y * offset(to(weight, Dtype::fp32));
  return to(y, x.dtype);
}

Tensor olmo_rms_norm(const Tensor& x, const Tensor& weight) {
  Tensor y = to(x, Dtype::fp32);
  y = over_deviation(y, mean_square(y));
  return to(weight ? weight * y : y, x.dtype);
}

Tensor t5_rms_norm(const Tensor& x, const Tensor& weight) {
  const Tensor variance = mean_square(to(x, Dtype::fp32));
  Tensor y = over_deviation(x, variance);
  if (weight.dtype != Dtype::fp32) y = to(y, weight.dtype);
  return weight * y;
}

}  // namespace

Norm::Norm(const Scope& parent, std::string_view name, Count width, NormKind kind,
           Count local_width)
    : kind_(kind) {
  const Scope scope = parent.child(name);
  id_ = scope.id();
  if (kind != NormKind::layer_plain && kind != NormKind::rms_plain)
    weight_ = scope.parameter("weight", {local_width > 0 ? local_width : width}, width);
  if (kind == NormKind::layer) bias_ = scope.parameter("bias", {width});
}

Tensor Norm::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Call call(trace, id_);
  const Tensor weight = trace.parameter(weight_);
  const Tensor bias = trace.parameter(bias_);
  const bool rms = kind_ >= NormKind::rms;
  if (trace.fusing())
    return normalise(
        x, weight, bias,
        {.name = rms ? "rms_norm" : "layer_norm", .statistics = rms ? 1 : 2, .extension = true});
  if (!rms) return layer_norm(x, weight, bias);
  if (kind_ == NormKind::rms_olmo || kind_ == NormKind::rms_plain) return olmo_rms_norm(x, weight);
  if (kind_ == NormKind::rms_gemma) return gemma_rms_norm(x, weight);
  return kind_ == NormKind::rms ? llama_rms_norm(x, weight) : t5_rms_norm(x, weight);
}

}  // namespace shardsim::model
