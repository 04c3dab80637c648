// What chooses each token's experts, and weighs them.
#pragma once

#include "sim/model/nn/linear.hpp"
#include "sim/model/nn/norm.hpp"

namespace shardsim::model {

/// Each is named after the first architecture that routes so.
enum class Routing : std::uint8_t {
  mixtral,      ///< An fp32 softmax, and its largest entries.
  qwen,         ///< The same, cast back.
  deepseek_v2,  ///< The projection is in fp32 too.
  deepseek_v3,  ///< The same, with a buffer that corrects the scores.
  granite,      ///< The largest logits, and their softmax.
  gpt_oss,      ///< The same, with a bias.
  llama4,       ///< A sigmoid that scales the experts' input. transformers runs every expert.
  gemma4        ///< Mixtral's, with norms and scales round the router and the experts.
};

class Router {
 public:
  Router() = default;
  Router(const Scope& parent, Count hidden, Count experts, Count top_k, Routing routing);

  /// From [1, tokens, hidden] to the weights of the chosen experts, [1, tokens, top_k].
  Tensor operator()(const Tensor& tokens) const;

 private:
  [[nodiscard]] Tensor logits_of(const Tensor& tokens) const;

  ModuleId id_{};
  Routing routing_ = Routing::mixtral;
  Count top_k_ = 0;
  ParamId weight_ = no<ParamId>, bias_ = no<ParamId>;
  ParamId input_scale_ = no<ParamId>, expert_scale_ = no<ParamId>;
  Linear projection_;
  Norm norm_;
};

}  // namespace shardsim::model
