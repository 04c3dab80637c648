// Ranks are laid out tensor, context, data, pipeline, the first varying fastest, as in Megatron's
// parallel_state.initialize_model_parallel. Experts regroup the ranks of one pipeline stage.
#pragma once

#include "sim/job/platform.hpp"
#include "sim/model/tape.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

/// One direction of the mesh, which becomes a communicator when something uses it.
struct MeshAxis {
  const char* name = "";
  int stride = 1, size = 1;
};

class Mesh {
 public:
  Mesh(const Strategy& strategy, const Platform& platform);

  [[nodiscard]] int stage_ranks() const { return world_ / pp_; }
  /// Replicas that each take their own micro-batches.
  [[nodiscard]] int replicas() const { return stage_ranks() / (tp_ * cp_); }

  [[nodiscard]] MeshAxis axis(model::Axis axis) const;
  [[nodiscard]] MeshAxis pipeline() const { return {"pipeline", stage_ranks(), pp_}; }
  /// The ranks that hold the same parameter. Context-parallel ranks are among them. A rank that
  /// never communicates is alone on this axis.
  [[nodiscard]] MeshAxis data(bool expert = false) const;
  /// The first `size` ranks along `data`.
  [[nodiscard]] MeshAxis data_block(const char* name, int size) const { return {name, tp_, size}; }
  /// FSDP's two directions: they multiply to `data`.
  [[nodiscard]] MeshAxis shard(bool expert) const;
  [[nodiscard]] MeshAxis replicate(bool expert) const;

 private:
  int world_, per_node_, tp_, cp_, pp_, ep_;
  bool communicates_;
  Sharding sharding_;
  std::optional<int> shard_size_;
};

}  // namespace shardsim::job
