// When ZeRO-3 gathers, prefetches and releases parameters. Source: DeepSpeed 0.19,
// runtime/zero/partitioned_param_coordinator.py and partition_parameters.py.
#pragma once

#include <optional>
#include <vector>

#include "sim/frameworks/common.hpp"
#include "sim/frameworks/deepspeed/zero3_shards.hpp"

namespace shardsim::frameworks::deepspeed {

class Coordinator {
 public:
  Coordinator(PipelineStage& stage, const Shards& shards);

  /// The model's forward starts, and with it the trace.
  void restart();
  /// reset_step: what is gathered now no longer counts against `stage3_max_live_parameters`, and
  /// releasing it makes the count negative.
  void forget_gathered();
  void clear_throttle() { throttle_.clear(); }
  /// A whole pass has been seen, so the next can prefetch.
  void finish_trace();
  /// As registering the hooks anew does. One pass finds the trace wrong, and the next records it.
  void invalidate_trace();
  /// fetch_sub_module
  void enter(ModuleId module);
  /// release_sub_module, if the module `has_hook`.
  void exit(ModuleId module, bool has_hook);
  /// Before the optimizer's step.
  void release_all();
  /// After it.
  void gather_persistent();

 private:
  struct Param {
    Slot whole;
    Slot secondary;  ///< hpZ's shard within a small group.
    Cell fetch{};    ///< One more than the gather in flight for it.
    bool persistent = false;
  };
  /// One all-gather: of a single parameter in place, or of several into a flat buffer.
  struct Fetch {
    std::vector<ParamId> members;
    BufferId flat = no<BufferId>;
    BufferId uploaded = no<BufferId>;  ///< A single parameter's shard, which the handle holds.
    EventId done{};
  };
  /// One use of a parameter in the trace.
  struct Use {
    ParamId parameter{};
    std::int64_t next = -1;  ///< Its next use.
    Count before = 0;        ///< The elements of all earlier uses.
    /// Whether it stays gathered for the next use. DeepSpeed decides once, and caches the answer.
    std::optional<bool> kept;
  };

  void read_trace();
  [[nodiscard]] bool absent(ParamId id) const;
  void gather(const std::vector<ParamId>& ids);
  void start_fetch(std::vector<ParamId> members, const MeshAxis& axis, bool secondary);
  void await(ParamId id);
  void await_blocking(const std::vector<ParamId>& needed);
  void complete(const Fetch& fetch, ParamId id);
  void prefetch();
  void release(ParamId id);

  PipelineStage& stage_;
  Emitter& emit_;
  const Shards& shards_;
  const Options& options_;
  bool blocking_;  ///< `Behaviours::zero3_blocks_on_gathers`
  Stream stream_;  ///< Owns the gathered buffers.
  std::vector<Param> params_;
  std::vector<Fetch> fetches_;
  Throttle throttle_;

  std::vector<ModuleId> visits_;
  std::vector<std::int64_t> first_use_;  ///< By visit, with an end mark.
  std::vector<Use> uses_;
  std::vector<std::int64_t> open_;  ///< The visits that have been entered and not left.
  Cell traced_, following_, visit_, requested_, live_elements_;
  Cell oldest_fetch_;  ///< When blocking, one more than the first gather in flight.
};

}  // namespace shardsim::frameworks::deepspeed
