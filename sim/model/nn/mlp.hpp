#pragma once

#include <string_view>

#include "sim/model/nn/linear.hpp"
#include "sim/model/nn/stateless.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

/// The names say which form an MLP has: without `gate` it has no gate, and without `up` one
/// projection gives both.
struct MlpNames {
  std::string_view module = "mlp", gate = "gate_proj", up = "up_proj", down = "down_proj";
};

inline constexpr MlpNames fused_gate_up{.gate = "gate_up_proj", .up = ""};

struct FeedForwardOptions {
  Count hidden = 0, width = 0;
  Activation activation = Activation::silu;
  LinearOptions linear;
  double dropout = 0;  ///< Before the last projection.
};

/// LlamaMLP, down(activation(gate(x)) * up(x)), or down(activation(up(x))).
class FeedForward {
 public:
  FeedForward() = default;
  FeedForward(const Scope& parent, const MlpNames& names, const FeedForwardOptions& options);

  explicit operator bool() const { return id_ != no<ModuleId>; }
  Tensor operator()(const Tensor& x) const;

 private:
  ModuleId id_ = no<ModuleId>;
  Activation activation_ = Activation::silu;
  double dropout_ = 0;
  Linear gate_, up_, down_;
  StatelessModule act_fn_;
};

}  // namespace shardsim::model
