// The buffers of one rank: where each lives, and the peaks that they reach.
#pragma once

#include <optional>
#include <vector>

#include "sim/engine/allocator.hpp"
#include "sim/engine/deferred.hpp"
#include "sim/engine/host_memory.hpp"
#include "sim/engine/memory_trace.hpp"

namespace shardsim::engine {

struct Options;

class Memory {
 public:
  /// One instance of a buffer.
  struct Name {
    std::uint32_t buffer = 0, frame = 0;
  };
  enum class Outcome : std::uint8_t {
    done,
    called_driver,  ///< Done, and `take_driver_calls` has the cost.
    full
  };

  /// `clock` is the host's. Peaks go into `result`. `streams` may be null if no free is deferred.
  Memory(const BoundProgram& bound, const RankClass& rank, const Options& options, bool limited,
         const Duration& clock, Streams* streams, ClassResult& result);

  void begin_section(std::uint32_t section);
  void end_section(SectionRecord& record);
  void enter(Phase phase);

  /// Collects the deferred frees that an allocation of `buffer` would see, as far as the streams
  /// have got. Gives the streams that hold others.
  StreamSet collect_for(std::uint32_t buffer) {
    return (device_frees_.waiting() | pinned_frees_.waiting()) == 0 ? 0 : collect(buffer);
  }
  Outcome allocate(Name name, program::Stream stream);
  void free(Name name);
  void move(Name from, Name to);
  void record_stream(Name name, program::Stream stream);
  /// For an idle device: gives the allocator's cache back to the driver.
  void empty_cache();
  /// Takes memory outside the allocator; false if there is no room.
  bool add_communicator(Bytes bytes);
  CachingAllocator::DriverCalls take_driver_calls() { return allocator_.take_driver_calls(); }

  /// Whether allocated memory has reached a new peak of the phase since this was last asked.
  bool take_new_peak() { return std::exchange(new_peak_, false); }

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] Bytes tensor_bytes() const { return tensor_bytes_; }
  [[nodiscard]] Bytes reserved() const { return allocator_.reserved(); }
  [[nodiscard]] std::span<const HostChange> host_log() const { return host_.log(); }
  /// Describes the failure of an `alloc`.
  [[nodiscard]] Failure failure(const program::Instruction& alloc) const;
  /// Describes a failure to get `requested` bytes.
  [[nodiscard]] Failure failure(Bytes requested) const;

  void describe(StateSignature& state) const;
  /// Notes that `time` was skipped at `now`. The host's clock leaves it out; results count it.
  void skip(Duration now, Duration time);
  [[nodiscard]] Duration job_time() const { return clock_ + skipped_; }

 private:
  struct Slot {
    std::uint32_t block = 0;  ///< A Chunk, or a block of the host's; none when it has no bytes.
    std::uint16_t users = 0;  ///< The streams recorded.
    bool live = false;
    bool on_host = false;
  };

  Slot& slot(Name name);
  void open_frame(Name name, RoleSlots::Range range, std::vector<Slot>& slots) const;
  void describe(const std::vector<Slot>& slots, StateSignature& state) const;
  void describe(Chunk chunk, StateSignature& state) const;
  Slot& live_slot(Name name);
  [[noreturn]] void misused(Name name, const char* how) const;
  [[nodiscard]] Moment moment() const { return {job_time(), section_, phase_}; }
  [[nodiscard]] MemorySample sample() const;
  StreamSet collect(std::uint32_t buffer);
  void allocate_elsewhere(Name name, Slot& into);
  void free_elsewhere(Name name, const Slot& from);
  void defer_free(const Slot& from);
  void observe();
  void free_deferred(std::int64_t block);
  void note_allocated();
  void note_peak();
  void note_reserved();

  const BoundProgram& bound_;
  const Duration& clock_;
  Duration skipped_{};
  Streams* streams_;
  ClassResult& result_;
  Bytes capacity_;

  CachingAllocator allocator_;
  HostMemory host_;
  DeferredFrees device_frees_, pinned_frees_;
  RoleSlots slots_;
  std::vector<Slot> plain_;
  std::vector<std::vector<Slot>> framed_;  ///< By frame; filled on first use.

  Bytes allocated_ = 0, tensor_bytes_ = 0, peak_tensor_bytes_ = 0, managed_ = 0;
  Bytes deferred_bytes_ = 0;  ///< Freed, and waiting for another stream.
  Breakdown by_category_{};
  OwnerBreakdown by_owner_{};
  Phase phase_ = Phase::init;
  bool new_peak_ = false;
  std::uint32_t section_ = 0;
  std::optional<MemoryTrace> trace_;
};

}  // namespace shardsim::engine
