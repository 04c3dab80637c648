#include "sim/model/nn/router.hpp"

#include "sim/model/ops/extras.hpp"

namespace shardsim::model {
namespace {

/// The largest `k` of each row.
Tensor top_k(const Tensor& x, Count k) {
  return largest(x, x.trace().empty(x.shape.with(-1, k), Dtype::int64, "routing indices"));
}

}  // namespace

Router::Router(const Scope& parent, Count hidden, Count experts, Count top_k, Routing routing)
    : routing_(routing), top_k_(top_k) {
  const Scope scope = parent.child(routing <= Routing::deepseek_v3 ? "gate" : "router");
  id_ = scope.id();
  if (routing == Routing::gemma4) {
    input_scale_ = scope.parameter("scale", {hidden});
    expert_scale_ = scope.parameter("per_expert_scale", {experts});
    norm_ = Norm(scope, "norm", hidden, NormKind::rms_plain);
    projection_ = Linear(scope, "proj", hidden, {Role::none, experts});
    return;
  }
  weight_ = scope.parameter("weight", {experts, hidden});
  if (routing == Routing::gpt_oss) bias_ = scope.parameter("bias", {experts});
  if (routing == Routing::deepseek_v3) scope.buffer(experts * size_of(Dtype::fp32));
}

Tensor Router::logits_of(const Tensor& tokens) const {
  Trace& trace = tokens.trace();
  if (projection_) {
    Tensor x = norm_(tokens);
    x = x * trace.parameter(input_scale_);
    x = scale(x);
    return projection_(x);
  }
  const bool upcasts = (routing_ == Routing::deepseek_v2 || routing_ == Routing::deepseek_v3) &&
                       !trace.blueprint().megatron_core();
  const Tensor input = upcasts ? to(tokens, Dtype::fp32) : tokens;
  const Tensor weight = trace.parameter(weight_);
  return linear(input, upcasts ? to(weight, Dtype::fp32) : weight, trace.parameter(bias_));
}

Tensor Router::operator()(const Tensor& tokens) const {
  Trace& trace = tokens.trace();
  const Call call(trace, id_);
  const Tensor logits = logits_of(tokens);
  if (routing_ == Routing::gpt_oss) return softmax(top_k(logits, top_k_), logits.dtype);
  if (routing_ == Routing::granite)
    return to(softmax(top_k(to(logits, Dtype::fp32), top_k_)), tokens.dtype);
  if (routing_ == Routing::llama4)
    return to(top_k(sigmoid(to(logits, Dtype::fp32)), top_k_), logits.dtype);

  const Tensor probabilities = softmax(logits, Dtype::fp32);
  Tensor weights = top_k(probabilities, top_k_);
  weights = weights / sum(weights, -1);
  if (projection_) weights = also_reads(weights, trace.parameter(expert_scale_));
  return routing_ == Routing::qwen ? to(weights, logits.dtype) : weights;
}

}  // namespace shardsim::model
