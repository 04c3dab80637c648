#include "sim/model/nn/head.hpp"

#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/losses.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// `logits` is [tokens, classes].
Tensor token_loss(const Tensor& logits, const Tensor& labels, bool upcast, bool parallel) {
  const Trace& trace = logits.trace();
  const Workload& workload = trace.workload();
  // Inductor turns the upcast and the softmax into one kernel over the stored logits.
  if (workload.loss == Loss::fused || workload.loss == Loss::fused_linear ||
      workload.kernels == Kernels::compiled)
    return fused_cross_entropy(logits, labels, parallel);
  if (workload.loss == Loss::chunked) return chunked_cross_entropy(logits, labels, parallel);
  if (parallel || trace.blueprint().megatron())
    return megatron_cross_entropy(logits, labels, parallel);
  if (!upcast || logits.dtype == Dtype::fp32) return cross_entropy(logits, labels);
  const Tensor wide = to(logits, Dtype::fp32);
  logits.trace().rename(wide, "fp32 logits");
  return cross_entropy(wide, labels);
}

}  // namespace

Tensor classification_loss(const Tensor& logits, const Tensor& labels) {
  const Workload& workload = logits.trace().workload();
  if (workload.loss == Loss::standard && workload.kernels != Kernels::compiled)
    return cross_entropy(logits, labels);
  return token_loss(reshape(logits, {-1, logits.size(1)}), reshape(labels, {-1}), false, false);
}

TaskHead::TaskHead(const Scope& parent, Head head, const HeadOptions& options)
    : head_(head), softcap_(options.softcap), upcast_(options.upcast) {
  const bool named = options.name != HeadOptions{}.name;
  if (head == Head::classification)
    projection_ =
        Linear(parent, named ? options.name : "score", options.hidden, {Role::none, options.labels},
               {.bias = named && options.bias, .is_head = true});
  else if (head == Head::question_answering)
    projection_ = Linear(parent, "qa_outputs", options.hidden, {Role::none, 2},
                         {.bias = true, .is_head = true});
  else
    projection_ = Linear(parent, options.name, options.hidden, {Role::lm_head, options.vocabulary},
                         {.bias = options.bias, .tied = options.tied});
}

Output TaskHead::operator()(Tensor hidden) const {
  if (head_ != Head::classification && head_ != Head::question_answering)
    return predict_tokens(std::move(hidden));
  const Tensor whole = hidden.rank() == 3 ? leave_sequence_split(hidden) : hidden;
  return head_ == Head::classification ? classify(whole) : answer(whole);
}

Output TaskHead::predict_tokens(Tensor hidden) const {
  Trace& trace = hidden.trace();
  if (trace.generating()) return {.logits = projection_(slice(hidden, 1, 1))};
  const int ranks = trace.strategy().tp;
  Tensor labels =
      trace.input({hidden.size(0), hidden.size(1) * (trace.sequence_split ? ranks : 1)});

  if (trace.workload().loss == Loss::fused_linear && !trace.settings().keep_logits &&
      !projection_.has_adapters()) {
    const Call call(trace, projection_.id());
    const Tensor rows = reshape(enter_tensor_parallel(hidden), {-1, hidden.size(2)});
    const Tensor weight = trace.parameter(projection_.weight());
    return {fused_linear_cross_entropy(rows, weight, trace.parameter(projection_.bias()), labels)};
  }

  Tensor logits = projection_(hidden);
  hidden = {};
  if (softcap_ && !trace.fusing()) {
    logits = scale(logits);
    logits = tanh(logits);
    logits = scale(logits);
  }
  trace.rename(logits, "logits");
  Tensor padded;
  if (head_ == Head::causal_lm && upcast_) {  // ForCausalLMLoss pads them and drops the first.
    padded = compute("labels", KernelClass::strided, labels.shape.with(1, labels.size(1) + 1),
                     labels.dtype, {&labels});
    labels = contiguous(slice(padded, 1, labels.size(1)));
  }
  const Tensor rows = reshape(logits, {-1, logits.size(2)});
  return {token_loss(rows, reshape(labels, {-1}), upcast_, ranks > 1), logits};
}

// A decoder scores every token and keeps the last one's scores.
Output TaskHead::classify(const Tensor& hidden) const {
  const Tensor scores = projection_(hidden);
  const Tensor logits = scores.rank() == 3 ? clone(select(scores, 1)) : scores;
  return {classification_loss(logits, hidden.trace().input({logits.size(0)})), logits};
}

Output TaskHead::answer(const Tensor& hidden) const {
  const Tensor logits = projection_(hidden);
  Tensor total;
  for (const Tensor& end : split(logits, -1, {1, 1})) {
    const Tensor scores = contiguous(reshape(end, {logits.size(0), -1}));
    const Tensor loss = classification_loss(scores, hidden.trace().input({logits.size(0)}));
    total = total ? total + loss : loss;
  }
  return {scale(total), logits};
}

}  // namespace shardsim::model
