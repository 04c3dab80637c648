#pragma once

#include <string_view>

#include "sim/model/nn/linear.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

struct GatedMlpOptions {
  Count hidden = 0, width = 0;
  Activation activation = Activation::silu;
  bool bias = false;
  bool fused_gate_up = false;  ///< Phi-3's `gate_up_proj`.
};

/// LlamaMLP: down(activation(gate(x)) * up(x)).
class GatedMlp {
 public:
  GatedMlp() = default;
  GatedMlp(const Scope& parent, std::string_view name, const GatedMlpOptions& options);

  explicit operator bool() const { return id_ != no<ModuleId>; }
  Tensor operator()(const Tensor& x) const;

 private:
  ModuleId id_ = no<ModuleId>;
  Activation activation_ = Activation::silu;
  Linear gate_, up_, down_;
};

}  // namespace shardsim::model
