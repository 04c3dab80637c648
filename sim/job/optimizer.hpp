// An optimizer over a list of tensors: whole parameters, shards or flat partitions.
#pragma once

#include <vector>

#include "sim/job/muon.hpp"
#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

struct OptimizedTensor {
  Count elements = 0;
  Count rows = 0;  ///< Of a matrix, which Adafactor factors; 0 for a flat tensor.
  Dtype dtype = Dtype::fp32;
  Label label;
};

class OptimizerStep {
 public:
  /// With `tier` cpu the tensors, the state and the arithmetic are on the host; with nvme the
  /// state is on disk and the caller swaps it. `state_dtype` overrides the tensors' own.
  OptimizerStep(PipelineStage& stage, std::vector<OptimizedTensor> tensors, Tier tier = Tier::none,
                std::optional<Dtype> state_dtype = {});

  /// What a training script does to its gradients first, as transformers' Trainer does by default.
  /// `shards` are the ranks over which they are split.
  void clip(const MeshAxis& shards = {});
  /// Creates the state in the first call, as torch.optim does, and updates the tensors.
  void run();
  /// Empty until the first run.
  [[nodiscard]] const std::vector<BufferId>& state() const { return state_; }
  /// Which of the tensors an entry of `state` belongs to.
  [[nodiscard]] std::size_t owner(std::size_t entry) const { return owners_[entry]; }
  [[nodiscard]] Bytes state_bytes() const;

 private:
  struct Recipe;
  static Recipe recipe_of(Optimizer optimizer);

  [[nodiscard]] std::vector<Buffer> state_of(const OptimizedTensor& tensor) const;
  BufferId temporary(const OptimizedTensor& tensor);
  void work(Bytes bytes, Count launches, Label label);
  void run_muon();
  void run_fused();
  void run_foreach(const Recipe& recipe);
  void run_loop(const Recipe& recipe);

  PipelineStage& stage_;
  std::vector<OptimizedTensor> tensors_;
  std::optional<MuonWeights> muon_;
  Tier tier_;
  std::optional<Dtype> state_dtype_;
  Bytes bytes_ = 0;
  bool created_ = false;
  std::vector<BufferId> state_;
  std::vector<std::size_t> owners_;
};

/// Whether bitsandbytes implements it, with one kernel for each tensor.
constexpr bool is_bitsandbytes(Optimizer optimizer) { return optimizer >= Optimizer::adamw_8bit; }

}  // namespace shardsim::job
