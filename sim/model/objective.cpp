// Sources: TRL 0.24's dpo_trainer.py, orpo_trainer.py, grpo_trainer.py and gkd_trainer.py.
#include "sim/model/objective.hpp"

#include <algorithm>

#include "sim/model/nn/head.hpp"
#include "sim/model/ops/log_probs.hpp"
#include "sim/model/ops/losses.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

Tensor total_of(const Tensor& values) { return mean(reshape(values, {-1}), 0); }

Tensor log_prob_loss(const Tensor& logits) {
  Trace& trace = logits.trace();
  if (trace.workload().loss == Loss::standard) return total_of(label_log_probs(logits));
  const Tensor rows = reshape(logits, {-1, logits.size(2)});
  return fused_cross_entropy(rows, trace.external({rows.size(0)}, Dtype::int64),
                             trace.strategy().tp > 1);
}

Tensor without_last_token(const Tensor& logits) {
  return slice(logits, 1, std::max<Count>(logits.size(1) - 1, 1));
}

Tensor dpo_loss(const Tensor& logits) {
  Trace& trace = logits.trace();
  // The trainers that take rows at a time shift the labels instead.
  const bool shifts =
      !trace.behaviours().selects_log_softmax && trace.workload().loss == Loss::standard;
  Tensor loss = log_prob_loss(shifts ? without_last_token(logits) : logits);
  if (!shifts) {  // It logs the mean of the chosen answers' logits, which it copies out.
    const Tensor chosen = slice(detach(logits), 0, logits.size(0) / 2);
    elementwise("chosen logits", {&chosen});
  }
  return loss;
}

/// ORPO and CPO add the chosen answers' cross-entropy.
Tensor pairwise_loss(const Tensor& logits) {
  if (logits.trace().workload().loss != Loss::standard) return log_prob_loss(logits);
  Tensor chosen = contiguous(without_last_token(slice(logits, 0, logits.size(0) / 2)));
  chosen = reshape(chosen, {-1, logits.size(2)});
  chosen = cross_entropy(chosen, logits.trace().external({chosen.size(0)}, Dtype::int64));
  return chosen + log_prob_loss(without_last_token(logits));
}

Tensor distillation_loss(const Tensor& logits) {
  Trace& trace = logits.trace();
  const Tensor teacher = trace.empty(logits.shape, logits.dtype, "teacher's logits");
  const Count tokens = std::min(completion_tokens(trace), std::max<Count>(logits.size(1) - 1, 1));
  return total_of(jensen_shannon(slice(logits, 1, tokens), slice(teacher, 1, tokens)));
}

}  // namespace

Tensor objective_loss(Tensor logits) {
  Trace& trace = logits.trace();
  const Behaviours& behaviours = trace.behaviours();
  if (behaviours.upcasts_for_log_probs || (behaviours.upcasts_outputs && trace.modes.autocast))
    logits = to(logits, Dtype::fp32);
  trace.rename(logits, "logits");
  trace.weight_casts().clear();
  const Override outside(trace.modes.autocast, {});
  const Override eager(trace.modes.dispatch, Dispatch::python);
  switch (trace.workload().objective) {
    case Objective::dpo:
      return dpo_loss(logits);
    case Objective::pairwise:
      return pairwise_loss(logits);
    case Objective::grpo:
      logits = scale(without_last_token(logits));  // By the temperature.
      return log_prob_loss(logits);
    default:
      return teacher_width(trace) > 0 ? distillation_loss(logits) : Tensor{};
  }
}

}  // namespace shardsim::model
