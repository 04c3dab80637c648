#pragma once

#include <string_view>

#include "sim/model/nn/mlp.hpp"

namespace shardsim::model {

struct ExpertOptions {
  Count experts = 0, top_k = 0;
  Count width = 0;            ///< Of one expert's MLP.
  Count shared_width = 0;     ///< Of the shared experts together; 0 for none.
  bool router_bias = false;   ///< DeepSeek-V3's `e_score_correction_bias`, a buffer.
  bool fp32_router = false;   ///< DeepSeek upcasts the router's input and weight.
  bool cast_weights = false;  ///< Qwen3 casts the routing weights back from fp32.
};

/// A router and gated experts as transformers' grouped_mm_experts_forward runs them, with expert
/// parallelism as Megatron's token dispatchers do it.
class MixtureOfExperts {
 public:
  MixtureOfExperts() = default;
  MixtureOfExperts(const Scope& parent, std::string_view name, Count hidden, Activation activation,
                   const ExpertOptions& options);

  explicit operator bool() const { return id_ != no<ModuleId>; }
  Tensor operator()(const Tensor& x) const;

 private:
  [[nodiscard]] Tensor route(const Tensor& tokens) const;
  [[nodiscard]] Tensor run_as_transformers(const Tensor& tokens, const Tensor& weights) const;
  [[nodiscard]] Tensor run_dispatched(const Tensor& tokens, const Tensor& weights) const;
  [[nodiscard]] Tensor run_local(const Tensor& rows, const Tensor& weights) const;

  ModuleId id_ = no<ModuleId>, router_id_{}, experts_id_{};
  ExpertOptions options_;
  Activation activation_ = Activation::silu;
  ParamId router_{};
  Linear gate_up_, down_;
  GatedMlp shared_;
};

}  // namespace shardsim::model
