// Memory and disk on the hosts. Each rank logs its own use; the logs of a node's ranks are merged
// after the run, which they cannot influence.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "sim/engine/bound_program.hpp"
#include "sim/engine/result.hpp"
#include "sim/engine/state_signature.hpp"

namespace shardsim {
struct AllocatorSettings;
}

namespace shardsim::engine {

/// When something happened, on a rank's host clock.
struct Moment {
  Duration time{};
  std::uint32_t section = 0;
  Phase phase = Phase::init;
};

struct HostChange {
  Moment at;
  Bytes bytes = 0;  ///< Taken from the node, or given back if negative.
  program::BufferId buffer = no<program::BufferId>;
  std::int8_t instances = 0;  ///< The change in that buffer's live instances.
  bool nvme = false;
};

/// One rank's pageable, pinned and NVMe blocks. Pinned ones are rounded and cached as in
/// ATen/core/CachingHostAllocator.h.
class HostMemory {
 public:
  explicit HostMemory(const AllocatorSettings& settings);

  /// Gives the block's number.
  std::int64_t allocate(program::BufferId buffer, const BufferInfo& info, const Moment& at);
  /// `to` takes over the block of `from`; with no `to`, the block is only waiting for `release`.
  void hand_over(program::BufferId from, program::BufferId to, bool nvme, const Moment& at);
  void release(std::int64_t block, const Moment& at);

  [[nodiscard]] std::span<const HostChange> log() const { return log_; }

  // Times in the log include the loop periods that were skipped, and the engine's clock does not.
  // `skipped` is the difference.
  void describe(Duration skipped, StateSignature& state) const;
  void describe_block(std::int64_t block, StateSignature& state) const {
    state.add(blocks_[block].size, blocks_[block].space);
  }
  /// Postpones the changes that the host, running ahead, has logged for after `now`.
  void postpone(Duration now, Duration by);

 private:
  struct Block {
    Bytes size = 0;
    program::Space space{};
  };

  Bytes max_rounded_, max_cached_;
  std::vector<Block> blocks_;
  std::vector<std::int64_t> spare_;
  std::map<Bytes, Count> cached_;  ///< Free pinned blocks by size.
  std::vector<HostChange> log_;
};

struct HostUse {
  std::vector<NodeResult> nodes;
  std::optional<Failure> failure;
};

/// Adds up the logs, one for each rank class, node by node over time.
HostUse total_host_use(const BoundProgram& bound, const cost::Costs& costs,
                       const std::vector<std::span<const HostChange>>& logs);

/// Keeps the earlier failure, or of simultaneous ones the lowest rank's.
void keep_first(std::optional<Failure>& first, std::optional<Failure> other);

}  // namespace shardsim::engine
