// The four ways in which a script gets the model to the framework (`strategy.init`).
#pragma once

#include <vector>

#include "sim/job/pipeline_stage.hpp"

namespace shardsim::job {

class Loader {
 public:
  /// Does what the script does before the framework sees the model.
  explicit Loader(PipelineStage& stage);

  /// From now on, weights that move to the GPU stay on the host too, until `release_held`.
  void hold() { holds_ = true; }
  void release_held();
  /// Whether the weights are on the meta device, so that a shard can be made without the whole.
  [[nodiscard]] bool deferred() const { return init_ == Init::sharded; }
  /// Puts one whole parameter on the GPU, in `dtypes`.
  BufferId place(ParamId id, const WeightDtypes& dtypes);
  /// Puts only a quantised parameter's scales there, which no framework shards.
  void place_scales(ParamId id);
  /// `model.to(dtype)`, where the weights are now, before any of them moves.
  void cast_all(const WeightDtypes& dtypes);
  /// Puts the whole model on the GPU as it is kept.
  std::vector<BufferId> place_all();

 private:
  [[nodiscard]] Bytes private_bytes(ParamId id, const WeightDtypes& dtypes) const;
  BufferId to_device(ParamId id, Bytes bytes);

  PipelineStage& stage_;
  Init init_;
  WeightDtypes dtypes_;  ///< Of the weights in `where_`.
  int sharers_;          ///< The ranks among which one copy on the host is counted.
  std::vector<BufferId> where_;
  bool holds_ = false;
  std::vector<BufferId> held_;
};

/// The bytes of the checkpoint's files, which loading leaves in each node's page cache.
Bytes checkpoint_bytes(const Scenario& scenario, Count parameters);

/// Broadcasts tensors from the first rank in flattened chunks of 250 MiB, two in flight
/// (c10d/comm.cpp, broadcast_coalesced).
void broadcast_coalesced(PipelineStage& stage, const std::vector<BufferId>& tensors);

}  // namespace shardsim::job
