// The attention modules of `Decoder`.
#pragma once

#include <array>
#include <memory>

#include "sim/model/nn/attention.hpp"
#include "sim/model/nn/decoder.hpp"

namespace shardsim::model {

/// Gemma 4: the keys and values that layers share, by whether they slide.
using SharedKv = std::array<std::array<Tensor, 2>, 2>;

/// What a layer gets beside the hidden states. Any of it may be absent.
struct LayerInputs {
  Angles angles;
  Tensor mask;
  Tensor positions;  ///< A checkpoint holds them with the other arguments, although nothing reads
                     ///< them.
  Tensor per_layer;  ///< Gemma 4: [batch, tokens, layers, width].
  std::shared_ptr<SharedKv> shared_kv;
  std::vector<Segments> segments;  ///< Where the batch is one row of sequences.
};

/// LlamaAttention and its variants, or DeepseekV3Attention.
class SelfAttention {
 public:
  SelfAttention() = default;
  /// `decoder` is `completed`, and outlives this.
  SelfAttention(const Scope& parent, const Decoder& decoder, const DecoderLayerKind& kind);

  /// The output is [batch, tokens, hidden].
  Attended operator()(const Tensor& x, const LayerInputs& inputs) const;

 private:
  void add_projections(const Scope& scope);
  void add_norms(const Scope& scope);
  void add_latent_projections(const Scope& scope);
  /// Queries, keys and values. `rest` gets a fused projection's output, or the output's gate.
  [[nodiscard]] std::array<Tensor, 3> heads(const Tensor& x, Tensor& rest) const;
  void position(Tensor& q, Tensor& k, const Angles& angles) const;
  [[nodiscard]] Attended attend_latent(const Tensor& x, const Angles& angles,
                                       const AttentionOptions& options) const;
  [[nodiscard]] Attended project_output(Attended attended, const Tensor& gate = {}) const;

  const Decoder* decoder_ = nullptr;
  DecoderLayerKind kind_;
  ModuleId id_{};
  Count local_queries_ = 0;  ///< Features on one rank.
  Linear q_, k_, v_, qkv_, o_;
  Norm q_norm_, k_norm_, v_norm_;
  Linear q_down_, kv_down_, kv_up_;
  ParamId sinks_ = no<ParamId>;
};

}  // namespace shardsim::model
