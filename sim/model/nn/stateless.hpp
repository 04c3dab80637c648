// A module without parameters, such as an activation. Only a framework that hooks every module
// notices its calls, so under the others it is left out of the module tree.
#pragma once

#include <optional>

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

/// Gives `x` itself. A framework that hooks every module enters the calling one in backward, even
/// if that has no operator of its own.
inline Tensor visited_in_backward(const Tensor& x) {
  if (!x.trace().behaviours().hooks_every_module) return x;
  Op op({&x});
  return op.finish(x, pass_gradient);
}

class StatelessModule {
 public:
  StatelessModule() = default;
  StatelessModule(const Scope& parent, std::string_view name) {
    if (parent.scenario().behaviours.hooks_every_module) id_ = parent.child(name).id();
  }

  [[nodiscard]] ModuleId id() const { return id_; }
  [[nodiscard]] bool is_hooked() const { return id_ != no<ModuleId>; }

  /// Gives what `forward` returns.
  template <typename Forward>
  Tensor operator()(Trace& trace, const Forward& forward) const {
    std::optional<Call> call;
    if (is_hooked()) call.emplace(trace, id_);
    return forward();
  }

 private:
  ModuleId id_ = no<ModuleId>;
};

/// nn.Dropout. Its hooks run in both directions even if it drops nothing.
class Dropout {
 public:
  Dropout() = default;
  Dropout(const Scope& parent, std::string_view name, double p) : module_(parent, name), p_(p) {}

  Tensor operator()(const Tensor& x) const {
    if (!module_.is_hooked()) return dropout(x, p_);
    return module_(x.trace(), [&] { return p_ > 0 ? dropout(x, p_) : visited_in_backward(x); });
  }

 private:
  StatelessModule module_;
  double p_ = 0;
};

}  // namespace shardsim::model
