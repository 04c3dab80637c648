#pragma once

#include <string_view>

#include "sim/model/nn/mlp.hpp"
#include "sim/model/nn/router.hpp"

namespace shardsim::model {

enum class ExpertForm : std::uint8_t {
  gated,
  ungated,  ///< Nemotron-H.
  clamped   ///< gpt-oss: with biases, and both halves clamped.
};

struct ExpertOptions {
  Count experts = 0, top_k = 0;
  Count width = 0;         ///< Of one expert's MLP.
  Count shared_width = 0;  ///< Of the shared experts together; 0 for none.
  Routing routing = Routing::mixtral;
  ExpertForm form = ExpertForm::gated;
  MlpNames shared{.module = "shared_experts"};
  bool shared_gate = false;  ///< Qwen weighs its shared expert by a sigmoid.
  Count latent = 0;          ///< Nemotron 3 projects tokens to this width for its experts.
  /// Whether peft turns LoRA's targets into the experts' stacked weights, as it does for those that
  /// transformers 4 kept as linear layers.
  bool adaptable = true;
  /// Under `Behaviours::loops_over_experts`, inference runs every expert on every token.
  bool loops_only_in_training = false;
  bool listed_as_leaf = false;  ///< See `Behaviours::zero3_has_default_leaves`.
};

/// A router and experts as transformers runs them, with expert
/// parallelism as Megatron's token dispatchers do it.
class MixtureOfExperts {
 public:
  MixtureOfExperts() = default;
  MixtureOfExperts(const Scope& parent, std::string_view name, Count hidden, Activation activation,
                   const ExpertOptions& options);

  explicit operator bool() const { return id_ != no<ModuleId>; }
  Tensor operator()(const Tensor& x) const;

 private:
  void add_experts(const Scope& scope, Count hidden);
  /// Llama 4 runs its `shared` expert before it sums the others.
  [[nodiscard]] Tensor run_routed(const Tensor& x, Tensor& shared) const;
  [[nodiscard]] Tensor activation(const Tensor& x) const;
  [[nodiscard]] Tensor run_every_expert(const Tensor& tokens, const Tensor& weights) const;
  [[nodiscard]] Tensor run_as_transformers(const Tensor& tokens, const Tensor& weights) const;
  [[nodiscard]] Tensor run_in_turn(const Tensor& tokens, const Tensor& weights) const;
  [[nodiscard]] Tensor run_dispatched(const Tensor& tokens, const Tensor& weights) const;
  [[nodiscard]] Tensor run_local(const Tensor& rows, const Tensor& weights) const;

  ModuleId id_ = no<ModuleId>, experts_id_{};
  ExpertOptions options_;
  Activation activation_ = Activation::silu;
  Router router_;
  Linear up_, down_, to_latent_, from_latent_, shared_gate_;
  ParamId up_bias_ = no<ParamId>, down_bias_ = no<ParamId>;
  Norm norm_before_, norm_after_;
  FeedForward shared_;
};

}  // namespace shardsim::model
