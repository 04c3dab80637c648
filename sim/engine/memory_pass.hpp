// Runs the allocator's half of a SplitProgram ahead of the clock, and lists the few places at which
// it matters to time. Classes of ranks with the same role and the same room on the GPU share one.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/engine/memory.hpp"
#include "sim/engine/split_program.hpp"

namespace shardsim::engine {

/// What a rank's host thread has to do for the allocator.
struct MemoryEvent {
  enum class Kind : std::uint8_t {
    peak,             ///< Note the time: allocated memory is at a new peak of `phase`.
    wait_for_device,  ///< Before a flush of the cache.
    driver_calls,
    failure,
    failure_at_launch  ///< A communicator's, once `stream` has room for its transfer.
  };
  Count position = 0;  ///< It comes after this many of the section's timed instructions.
  Kind kind{};
  Phase phase{};
  program::Stream stream{};
  CachingAllocator::DriverCalls calls;
};

/// A job that flushes its cache in every micro-batch has more events than are worth keeping.
struct TooManyMemoryEvents : std::exception {};

class MemoryPass {
 public:
  MemoryPass(const BoundProgram& bound, const SplitProgram& split, const RankClass& rank,
             const Options& options, bool limited);
  MemoryPass(const MemoryPass&) = delete;
  MemoryPass& operator=(const MemoryPass&) = delete;

  /// Whether `rank` would come to the same results.
  [[nodiscard]] bool serves(const RankClass& rank) const;
  /// Runs a section to its end, or to a failure. Throws TooManyMemoryEvents.
  void run(std::uint32_t section);

  // Of the latest section.
  [[nodiscard]] std::span<const MemoryEvent> events() const { return events_; }
  /// Its peak, probes and retries.
  [[nodiscard]] const SectionRecord& record() const { return record_; }
  /// The instructions that it ran and the timed half lacks.
  [[nodiscard]] Count ops() const { return ops_; }

  [[nodiscard]] Bytes reserved() const { return memory_.reserved(); }
  // These have no times.
  [[nodiscard]] const ClassResult& result() const { return result_; }
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }

 private:
  void run_block(std::uint32_t block, std::uint32_t frame);
  void execute(const program::Instruction& instruction, std::uint32_t frame);
  void repeat(std::uint32_t block, std::uint32_t frame, Count times);
  void finish_allocation(Memory::Outcome outcome, const program::Instruction& instruction,
                         std::uint32_t frame);
  void connect(const program::Instruction& transfer);
  void add_event(MemoryEvent event);
  void note_peak();
  [[nodiscard]] std::vector<std::int64_t> state() const;

  const BoundProgram& bound_;
  const SplitProgram& split_;
  const RankClass& rank_;
  const Duration no_time_{};
  ClassResult result_;
  Memory memory_;
  std::vector<bool> connected_;  ///< By port.

  Count position_ = 0, ops_ = 0;
  Count added_ = 0;  ///< Events, those that replaced another included.
  std::vector<MemoryEvent> events_;
  SectionRecord record_;
  std::array<bool, 2> probed_{};
  std::optional<Failure> failure_;

  /// The latest section's block, and the state in which it began.
  std::optional<program::BlockId> last_block_;
  std::vector<std::int64_t> last_start_;
};

}  // namespace shardsim::engine
