// What `workload.precision` means under each framework.
#pragma once

#include <optional>

#include "sim/model/tape.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

/// The dtypes of a model's weights at one point of their life.
struct WeightDtypes {
  Dtype trainable{}, frozen{}, adapters{};

  [[nodiscard]] Dtype of(const model::Parameter& parameter) const {
    if (parameter.adapter) return adapters;
    return parameter.trainable ? trainable : frozen;
  }
  /// Quantised weights stay packed whatever the dtype.
  [[nodiscard]] Bytes bytes(const model::Parameter& parameter) const {
    if (parameter.quantized_bytes > 0) return parameter.quantized_bytes;
    return parameter.elements * size_of(of(parameter));
  }
};

struct Dtypes {
  WeightDtypes loaded;   ///< As the script builds the model.
  WeightDtypes kept;     ///< As the framework stores it between steps, masters aside.
  WeightDtypes compute;  ///< As forward finds it, and so of fresh gradients.
  std::optional<Dtype> autocast;
};

/// Needs `strategy.framework`.
Dtypes dtypes_of(const Scenario& scenario);

/// The dtype in which backward produces the gradients of what is trained.
Dtype gradient_dtype(const Scenario& scenario);

}  // namespace shardsim::job
