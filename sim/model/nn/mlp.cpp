#include "sim/model/nn/mlp.hpp"

namespace shardsim::model {

GatedMlp::GatedMlp(const Scope& parent, std::string_view name, const GatedMlpOptions& options)
    : activation_(options.activation) {
  const Scope scope = parent.child(name);
  const LinearOptions linear{.bias = options.bias};
  const Slice gate{Role::gate_proj, options.width}, up{Role::up_proj, options.width};
  id_ = scope.id();
  if (options.fused_gate_up) {
    gate_ = Linear::fused(scope, "gate_up_proj", options.hidden, {gate, up}, linear);
  } else {
    gate_ = Linear(scope, "gate_proj", options.hidden, gate, linear);
    up_ = Linear(scope, "up_proj", options.hidden, up, linear);
  }
  down_ = Linear(scope, "down_proj", options.width, {Role::down_proj, options.hidden}, linear);
}

Tensor GatedMlp::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Call call(trace, id_);
  Tensor y;
  if (!up_) {
    const Tensor both = gate_(x);
    return down_(gated_activation(both, {}, activation_));
  }
  if (trace.fusing() || trace.strategy().tp > 1 || trace.blueprint().megatron_core()) {
    const auto [gate, up, none] = project(x, {&gate_, &up_});
    y = gated_activation(gate, up, activation_);
  } else {
    y = activate(gate_(x), activation_);
    y = y * up_(x);
  }
  return down_(y);
}

}  // namespace shardsim::model
