// A module without parameters, such as an activation. Only a framework that hooks every module
// notices its calls, so under the others it is left out of the module tree.
#pragma once

#include <optional>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

class StatelessModule {
 public:
  StatelessModule() = default;
  StatelessModule(const Scope& parent, std::string_view name) {
    if (parent.scenario().behaviours.hooks_every_module) id_ = parent.child(name).id();
  }

  /// Gives what `forward` returns.
  template <typename Forward>
  Tensor operator()(Trace& trace, const Forward& forward) const {
    std::optional<Call> call;
    if (id_ != no<ModuleId>) call.emplace(trace, id_);
    return forward();
  }

 private:
  ModuleId id_ = no<ModuleId>;
};

}  // namespace shardsim::model
