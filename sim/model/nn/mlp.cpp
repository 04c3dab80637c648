#include "sim/model/nn/mlp.hpp"

#include "sim/model/ops/collectives.hpp"

namespace shardsim::model {

FeedForward::FeedForward(const Scope& parent, const MlpNames& names,
                         const FeedForwardOptions& options)
    : activation_(options.activation), dropout_(options.dropout) {
  const Scope scope = parent.child(names.module);
  const Slice gate{Role::gate_proj, options.width}, up{Role::up_proj, options.width};
  id_ = scope.id();
  if (names.up.empty()) {
    gate_ = Linear::fused(scope, names.gate, options.hidden, {gate, up}, options.linear);
  } else {
    if (!names.gate.empty())
      gate_ = Linear(scope, names.gate, options.hidden, gate, options.linear);
    up_ = Linear(scope, names.up, options.hidden, up, options.linear);
  }
  down_ =
      Linear(scope, names.down, options.width, {Role::down_proj, options.hidden}, options.linear);
  act_fn_ = StatelessModule(scope, "act_fn");
}

Tensor FeedForward::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Call call(trace, id_);
  const auto activated = [&](const Tensor& input) {
    return act_fn_(trace, [&] { return activate(input, activation_); });
  };
  Tensor y;
  if (!up_) {
    const Tensor both = gate_(x);
    return down_(
        dropout(act_fn_(trace, [&] { return gated_activation(both, {}, activation_); }), dropout_));
  }
  if (!gate_) {
    y = activated(up_(x));
  } else if (trace.fusing() || axis_size(trace, Axis::tensor) > 1 ||
             trace.blueprint().megatron_core()) {
    const auto [gate, up, none] = project(x, {&gate_, &up_});
    y = gated_activation(gate, up, activation_);
  } else {
    y = activated(gate_(x));
    y = y * up_(x);
  }
  return down_(dropout(y, dropout_));
}

}  // namespace shardsim::model
