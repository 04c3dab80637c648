#include "sim/model/nn/head.hpp"

#include <algorithm>

#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/log_probs.hpp"
#include "sim/model/ops/losses.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// As torchtune's CEWithChunkedOutputLoss.
constexpr Count loss_chunks = 8;

/// `logits` is [tokens, classes].
Tensor token_loss(const Tensor& logits, const Tensor& labels, bool upcast, bool parallel) {
  Trace& trace = logits.trace();
  const Loss loss = trace.workload().loss;
  const bool compiled = trace.workload().kernels == Kernels::compiled;
  // Inductor turns a chunk's upcast and softmax into one kernel over the stored logits.
  if (loss == Loss::fused || loss == Loss::fused_linear || (loss == Loss::chunked && compiled))
    return fused_cross_entropy(logits, labels, parallel);

  const Override outside_the_graph(trace.modes.dispatch, Dispatch::python);
  if (trace.blueprint().megatron_core() ||
      (parallel && trace.behaviours().parallel_loss == ParallelLoss::vocab_parallel))
    return megatron_cross_entropy(logits, labels, parallel);
  const Tensor wide = upcast || loss == Loss::chunked ? to(logits, Dtype::fp32) : logits;
  if (wide.dtype != logits.dtype) trace.rename(wide, "fp32 logits");
  return parallel ? dtensor_cross_entropy(wide, labels) : cross_entropy(wide, labels);
}

Tensor summed_loss(const std::vector<Tensor>& chunks, const Tensor& labels, bool parallel) {
  Tensor total;
  for (const Tensor& logits : chunks) {
    const Tensor loss = token_loss(logits, slice(labels, 0, logits.size(0)), true, parallel);
    total = total ? total + loss : loss;
  }
  return total;
}

/// The loss of logits that are already whole.
Tensor stored_loss(const Tensor& logits, const Tensor& labels, bool upcast, bool parallel) {
  if (logits.trace().workload().loss == Loss::chunked)
    return summed_loss(chunk(logits, loss_chunks), labels, parallel);
  return token_loss(logits, labels, upcast, parallel);
}

}  // namespace

Count completion_tokens(const Trace& trace) {
  const std::optional<Rollout>& rollout = trace.workload().rollout;
  const Count prompt = rollout ? rollout->prompt_len / trace.strategy().cp : 0;
  return std::max<Count>(trace.tokens() - prompt, 1);
}

Count teacher_width(const Trace& trace) { return trace.workload().teacher.hidden; }

Tensor classification_loss(const Tensor& logits, const Tensor& labels) {
  if (logits.trace().workload().loss == Loss::standard) return cross_entropy(logits, labels);
  return stored_loss(reshape(logits, {-1, logits.size(1)}), reshape(labels, {-1}), false, false);
}

TaskHead::TaskHead(const Scope& parent, Head head, const HeadOptions& options)
    : head_(head),
      softcap_(options.softcap),
      scaled_(options.scaled),
      fp32_(options.fp32),
      upcast_(options.upcast),
      llama_style_(options.llama_style) {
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
  // torchtune, TRL and Megatron leave on the device what backward needs at once.
  const Override stays(hidden.trace().modes.offloads, false);
  if (head_ != Head::classification && head_ != Head::question_answering)
    return predict_tokens(std::move(hidden));
  const Tensor whole = hidden.rank() == 3 ? leave_sequence_split(hidden) : hidden;
  return head_ == Head::classification ? classify(whole) : answer(whole);
}

void TaskHead::finish(Tensor& logits) const {
  if (softcap_ && !logits.trace().fusing()) {
    logits = scale(logits);
    logits = tanh(logits);
    logits = scale(logits);
  }
  if (scaled_ && !logits.trace().fusing()) logits = scale(logits);
  if (fp32_ && !logits.trace().fusing()) logits = to(logits, Dtype::fp32);
  logits.trace().rename(logits, "logits");
}

Output TaskHead::predict_tokens(Tensor hidden) const {
  Trace& trace = hidden.trace();
  if (trace.generating()) return {.logits = projection_(slice(hidden, 1, 1))};
  const int ranks = trace.strategy().tp;
  Tensor labels =
      trace.input({hidden.size(0), hidden.size(1) * (trace.sequence_split ? ranks : 1)});

  const Workload& workload = trace.workload();
  const bool is_sft = workload.objective == Objective::sft;
  const bool needs_no_logits = !trace.settings().keep_logits && !projection_.has_adapters();
  // TRL's ORPO and CPO still make the logits.
  const bool trainer_tiles =
      trace.behaviours().tiles_logits && workload.objective != Objective::pairwise;
  const bool tiles = workload.loss == Loss::standard || (is_sft && workload.loss == Loss::chunked)
                         ? trainer_tiles
                         : !is_sft && workload.loss != Loss::fused;
  if (tiles && needs_no_logits && head_ == Head::causal_lm) return score_in_tiles(hidden);
  if (!is_sft) {
    if (workload.objective == Objective::grpo)  // logits_to_keep
      hidden = slice(hidden, 1, std::min(completion_tokens(trace) + 1, hidden.size(1)));
    Tensor logits = projection_(hidden);
    finish(logits);
    return {.logits = logits};
  }

  if (workload.loss == Loss::fused_linear && needs_no_logits) {
    const Call call(trace, projection_.id());
    const Tensor rows = reshape(enter_tensor_parallel(hidden), {-1, hidden.size(2)});
    const Tensor weight = trace.parameter(projection_.weight());
    return {fused_linear_cross_entropy(rows, weight, trace.parameter(projection_.bias()), labels)};
  }

  if (trace.workload().loss == Loss::chunked && !trace.settings().keep_logits) {
    std::vector<Tensor> chunks = projection_.in_chunks(hidden, loss_chunks);
    for (Tensor& logits : chunks) finish(logits);
    return {summed_loss(chunks, reshape(labels, {-1}), ranks > 1)};
  }

  Tensor logits = projection_(hidden);
  hidden = {};
  finish(logits);
  const Behaviours& behaviours = trace.behaviours();
  const bool in_transformers = trace.workload().loss == Loss::standard && ranks == 1 &&
                               !trace.blueprint().megatron_core() && head_ == Head::causal_lm;
  if (in_transformers && behaviours.shifts_logits && logits.size(1) > 1) {
    const Tensor wide = llama_style_ ? to(logits, Dtype::fp32) : logits;
    if (behaviours.models_have_own_loss) logits = wide;
    const Count tokens = logits.size(1) - 1;
    const Tensor shifted = contiguous(slice(wide, 1, tokens));
    labels = contiguous(slice(labels, 1, tokens));
    return {cross_entropy(reshape(shifted, {-1, logits.size(2)}), reshape(labels, {-1})), logits};
  }
  Tensor padded;
  if (head_ == Head::causal_lm && upcast_) {  // ForCausalLMLoss pads them and drops the first.
    padded = compute("labels", KernelClass::strided, labels.shape.with(1, labels.size(1) + 1),
                     labels.dtype, {&labels});
    labels = contiguous(slice(padded, 1, labels.size(1)));
  }
  const Tensor rows = reshape(logits, {-1, logits.size(2)});
  return {stored_loss(rows, reshape(labels, {-1}), upcast_, ranks > 1), logits};
}

Output TaskHead::score_in_tiles(const Tensor& hidden) const {
  Trace& trace = hidden.trace();
  const Call call(trace, projection_.id());
  // A teacher's hidden states are projected in its student's loss.
  if (trace.workload().objective == Objective::distill && teacher_width(trace) == 0) return {};
  const Tensor whole = enter_tensor_parallel(hidden);
  const Count tokens = std::min(completion_tokens(trace), std::max<Count>(whole.size(1) - 1, 1));
  const Tensor rows = reshape(clone(slice(whole, 1, tokens)), {-1, whole.size(2)});
  const Tensor values =
      tiled_token_values(rows, trace.parameter(projection_.weight()), teacher_width(trace));
  return {mean(reshape(values, {-1}), 0)};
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
