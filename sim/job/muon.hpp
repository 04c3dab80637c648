// Muon (Jordan et al. 2024, as in torch/optim/_muon.py) keeps one momentum for each matrix inside
// the layers, and orthogonalises its update. AdamW takes all other weights.
#pragma once

#include <set>

#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

class MuonWeights {
 public:
  explicit MuonWeights(const PipelineStage& stage);

  /// Of a tensor's elements, those that AdamW takes. A flat partition gets the model's average.
  [[nodiscard]] Count adam_elements(Count elements, Count rows, Label label) const;
  /// The Newton-Schulz iterations of a rank that updates `elements` of the weights in `dtype`.
  void orthogonalise(PipelineStage& stage, Count elements, Dtype dtype) const;

 private:
  std::vector<ParamId> matrices_;
  std::set<program::ScopeId> scopes_;
  Count trained_ = 0, in_matrices_ = 0;
};

}  // namespace shardsim::job
