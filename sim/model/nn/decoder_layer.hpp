#pragma once

#include "sim/model/nn/recurrent_mixers.hpp"
#include "sim/model/nn/self_attention.hpp"

namespace shardsim::model {

/// LlamaDecoderLayer and its variants: a mixer and an MLP or experts, each on a residual branch.
class DecoderLayer {
 public:
  /// `scope` comes from `Scope::layer`. `decoder` is `completed`, and outlives this.
  DecoderLayer(const Scope& scope, const Decoder& decoder, const DecoderLayerKind& kind);

  Tensor operator()(const Tensor& input, const LayerInputs& inputs) const;

 private:
  [[nodiscard]] Attended mix(const Tensor& x, const LayerInputs& inputs) const;
  [[nodiscard]] Tensor feed(const Tensor& residual) const;
  [[nodiscard]] Tensor add_branch(const Tensor& residual, const Tensor& branch) const;
  [[nodiscard]] Tensor add_own_embedding(const Tensor& x, const Tensor& per_layer) const;

  const Decoder* decoder_;
  DecoderLayerKind kind_;
  ModuleId id_;
  SelfAttention attention_;
  DeltaNet delta_net_;
  Mamba mamba_;
  FeedForward mlp_;
  MixtureOfExperts experts_;
  Norm before_mixer_, after_mixer_, before_mlp_, after_dense_, after_mlp_;
  Linear embedding_gate_, embedding_projection_;
  Norm after_embedding_;
};

/// All of a decoder's layers, as `list.0`, `list.1` and so on. The first `unique` of them, and
/// those of a tower, are never traced as copies of others.
std::vector<DecoderLayer> add_layers(const Scope& parent, std::string_view list,
                                     const Decoder& decoder, Count unique = 0);

}  // namespace shardsim::model
