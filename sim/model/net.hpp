// What an architecture provides: a constructor that registers modules, and a forward.
#pragma once

#include <memory>

#include "sim/model/autograd/trace.hpp"

namespace shardsim::model {

struct Output {
  Tensor loss;    ///< `None` while generating.
  Tensor logits;  ///< Where there is no loss yet, the objective's follows from them.
};

/// Immutable once built: several threads may trace it.
class Net {
 public:
  virtual ~Net() = default;

  /// One pass, inside the root module's `Call`. It takes its inputs from `trace`. Generation calls
  /// it once for the prompt and once for each further token.
  virtual Output forward(Trace& trace) const = 0;
};

/// Builds the architecture that a Hugging Face config or a layer graph describes. Throws
/// InputError.
std::unique_ptr<Net> build_net(const Scope& root, const Value& document);

}  // namespace shardsim::model
