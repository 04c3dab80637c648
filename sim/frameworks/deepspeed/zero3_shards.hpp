// Where ZeRO-3 keeps each rank's share of the weights, gradients and optimizer state, and the step
// that updates them. Source: DeepSpeed 0.19, runtime/zero/stage3.py and runtime/swap_tensor.
#pragma once

#include <vector>

#include "sim/frameworks/common.hpp"
#include "sim/frameworks/deepspeed/deepspeed.hpp"

namespace shardsim::frameworks::deepspeed {

class Shards {
 public:
  explicit Shards(PipelineStage& stage);

  /// Every parameter is split flat into ceil(numel / N).
  [[nodiscard]] Count elements(ParamId id) const;
  [[nodiscard]] Bytes bytes(ParamId id) const;
  [[nodiscard]] Tier tier(ParamId id) const { return tiers_[index(id)]; }

  /// Loads and partitions the model, and builds the optimizer's buffers.
  void initialise();
  /// Stores reduced gradients. `first` is the step's first micro-batch.
  void add_gradients(const std::vector<ParamId>& ids, bool first, bool boundary, Stream stream);
  void step();
  void save_weights(StateDict& state_dict) const;
  void save_optimizer(StateDict& state_dict) const;

 private:
  /// The unit of the optimizer's step: `sub_group_size` local elements.
  struct SubGroup {
    Count elements = 0;
    Bytes on_nvme = 0;  ///< Of its weights.
    Tier tier = Tier::none;
    BufferId master = no<BufferId>;
    std::optional<OptimizerStep> optimizer;
  };

  void form_sub_groups();
  [[nodiscard]] Buffer shard_buffer(Bytes bytes, Label label, Tier tier) const;
  BufferId partition(ParamId id, BufferId whole);
  void flatten();
  void build_optimizer();
  void check_overflow();
  void upload_weights(const SubGroup& group, Bytes weights);
  void step_on_device(SubGroup& group);
  void swap(const SubGroup& group, TransferKind kind, bool pipelined);

  PipelineStage& stage_;
  Emitter& emit_;
  const Options& options_;
  Offload offload_;
  std::vector<Tier> tiers_;
  std::vector<BufferId> weights_;
  std::vector<SubGroup> groups_;
  Count owned_ = 0, largest_ = 0;
};

}  // namespace shardsim::frameworks::deepspeed
