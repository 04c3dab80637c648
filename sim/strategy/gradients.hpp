// The `.grad` of each whole parameter.
#pragma once

#include <optional>
#include <vector>

#include "sim/strategy/stage.hpp"

namespace shardsim::strategy {

class Gradients {
 public:
  /// With `sums`, trained parameters accumulate in that dtype instead of their own.
  explicit Gradients(Stage& stage, std::optional<Dtype> sums = {});

  [[nodiscard]] Slot operator[](ParamId id) const { return slots_[index(id)]; }
  /// AccumulateGrad: keeps the first gradient and adds later ones to it.
  void accumulate(ParamId id, BufferId tensor);
  /// Adds a fresh gradient to a sum of `sum_bytes` that lives elsewhere, and frees it.
  void add_elsewhere(ParamId id, BufferId tensor, Bytes sum_bytes);
  void drop_all();

 private:
  Stage& stage_;
  std::vector<Slot> slots_;
};

}  // namespace shardsim::strategy
