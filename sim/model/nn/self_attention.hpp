// The attention modules of `Decoder`.
#pragma once

#include "sim/model/nn/attention.hpp"
#include "sim/model/nn/decoder.hpp"

namespace shardsim::model {

/// LlamaAttention and its variants, or DeepseekV3Attention.
class SelfAttention {
 public:
  /// `decoder` has its sizes resolved, and outlives this.
  SelfAttention(const Scope& parent, const Decoder& decoder, bool sliding);

  /// The output is [batch, tokens, hidden].
  Attended operator()(const Tensor& x, const Angles& angles, const Tensor& mask) const;

 private:
  void add_projections(const Scope& scope);
  void add_latent_projections(const Scope& scope);
  [[nodiscard]] std::array<Tensor, 3> heads(const Tensor& x, Tensor& fused) const;
  [[nodiscard]] Attended attend_latent(const Tensor& x, const Angles& angles,
                                       const AttentionOptions& options) const;
  [[nodiscard]] Attended project_output(Attended attended) const;

  const Decoder* decoder_;
  ModuleId id_{};
  Count window_ = 0;
  Linear q_, k_, v_, qkv_, o_;
  Norm q_norm_, k_norm_;
  Linear q_down_, kv_down_, kv_up_;
};

}  // namespace shardsim::model
