// From hidden states to the loss, for every `head` and `loss` setting.
#pragma once

#include <string_view>

#include "sim/model/net.hpp"
#include "sim/model/nn/linear.hpp"

namespace shardsim::model {

struct HeadOptions {
  Count hidden = 0, vocabulary = 0;
  Count labels = 2;  ///< Classes of a classification head.
  // Of a language-model head. A classifier takes `name` and `bias` too, if `name` is given.
  std::string_view name = "lm_head";
  ParamId tied = no<ParamId>;
  bool bias = false;
  bool softcap = false;
  bool scaled = false;  ///< Granite divides its logits by a constant.
  bool fp32 = false;    ///< Nemotron-H returns them in fp32.
  /// ForCausalLMLoss calls `logits.float()`; BERT and T5 call CrossEntropyLoss directly.
  bool upcast = true;
  bool llama_style = false;  ///< See `Behaviours::shifts_logits`.
};

/// The last linear layer and the loss. It takes its labels from the batch.
class TaskHead {
 public:
  TaskHead() = default;
  /// `head` comes from `Scope::choose_head`.
  TaskHead(const Scope& parent, Head head, const HeadOptions& options);

  /// `hidden` is [batch, tokens, features]; a classifier also takes pooled [batch, features].
  /// Move it in if Python drops it before the loss.
  Output operator()(Tensor hidden) const;
  [[nodiscard]] const Linear& projection() const { return projection_; }

 private:
  /// Scales and names them.
  void finish(Tensor& logits) const;
  [[nodiscard]] Output predict_tokens(Tensor hidden) const;
  [[nodiscard]] Output score_in_tiles(const Tensor& hidden) const;
  [[nodiscard]] Output classify(const Tensor& hidden) const;
  [[nodiscard]] Output answer(const Tensor& hidden) const;

  Head head_ = Head::causal_lm;
  bool softcap_ = false, scaled_ = false, fp32_ = false, upcast_ = true;
  bool llama_style_ = false;
  Linear projection_;
};

/// The tokens of this rank's sequences that follow the rollout's prompt.
Count completion_tokens(const Trace& trace);
/// The teacher's hidden size; 0 in a model that has no teacher.
Count teacher_width(const Trace& trace);

/// `cross_entropy` as the workload's `loss` computes it, for logits that already exist.
Tensor classification_loss(const Tensor& logits, const Tensor& labels);

}  // namespace shardsim::model
