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
  /// Whether DeepSpeed hears of this call of a module. If not, skip `enter` and `exit`.
  [[nodiscard]] bool sees(ModuleId module, Visit visit) const;
  /// fetch_sub_module
  void enter(ModuleId module, Visit visit, const Pass& pass);
  /// release_sub_module, if the module `has_hook`.
  void exit(ModuleId module, Visit visit, bool has_hook);
  /// Before the optimizer's step.
  void release_all();
  /// After it.
  void gather_persistent();

 private:
  struct Param {
    Slot whole;
    Slot secondary;  ///< hpZ's shard within a small group.
    Cell fetch{};    ///< One more than the gather in flight for it.
    /// Of a weight that is `saved_as_view`: whether backward is yet to read it, and the copy that
    /// the view keeps meanwhile, once it is released.
    Cell viewed{};
    Slot stale;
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
    std::int64_t visit = 0;
    Count before = 0;  ///< The elements of all earlier uses.
    /// Whether it stays gathered for the next use. DeepSpeed decides once, and caches the answer.
    std::optional<bool> kept;
  };

  void find_leaves();
  void read_trace();
  [[nodiscard]] bool is_needed_soon(const Use& use) const;
  [[nodiscard]] bool absent(ParamId id) const;
  void gather(const std::vector<ParamId>& ids);
  void start_fetch(std::vector<ParamId> members, const MeshAxis& axis, bool secondary);
  void await(ParamId id);
  void await_blocking(const std::vector<ParamId>& needed);
  void complete(const Fetch& fetch, ParamId id);
  void prefetch();
  void hold_frozen(const std::vector<ParamId>& ids);
  void release_held();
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

  // By module.
  std::vector<std::vector<ParamId>> needed_;
  std::vector<bool> inside_leaf_;
  std::vector<std::optional<Visit>> saves_in_;  ///< The visit whose saved tensors backward reads.

  std::vector<ModuleId> visits_;
  std::vector<std::int64_t> first_use_;  ///< By visit, with an end mark.
  std::vector<Use> uses_;
  std::vector<std::int64_t> open_;           ///< The visits that have been entered and not left.
  std::vector<ParamId> held_;                ///< See `Behaviours::zero3_holds_recomputed_weights`.
  std::vector<std::int64_t> open_backward_;  ///< Those of `open_` that are backward visits.
  std::int64_t holder_ = -1;                 ///< The visit at whose end `held_` is released.
  Cell traced_, following_, visit_, requested_, live_elements_;
  Cell oldest_fetch_;  ///< When blocking, one more than the first gather in flight.
};

}  // namespace shardsim::frameworks::deepspeed
