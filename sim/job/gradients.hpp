// The `.grad` of each whole parameter.
#pragma once

#include <optional>
#include <vector>

#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

class Gradients {
 public:
  /// With `sums`, trained parameters accumulate in that dtype instead of their own.
  explicit Gradients(PipelineStage& stage, std::optional<Dtype> sums = {});

  [[nodiscard]] Slot operator[](ParamId id) const { return slots_[index(id)]; }
  /// AccumulateGrad: keeps the first gradient and adds later ones to it.
  void accumulate(ParamId id, BufferId tensor);
  /// Adds a fresh gradient to a sum of `sum_bytes` that lives elsewhere, and frees it.
  void add_elsewhere(ParamId id, BufferId tensor, Bytes sum_bytes);
  void drop_all();

 private:
  PipelineStage& stage_;
  std::vector<Slot> slots_;
};

}  // namespace shardsim::job
