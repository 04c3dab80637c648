// The host thread of one class of ranks: the interpreter of its program.
//
// Like a Python process, it runs ahead of the GPU, queueing work and allocating memory. It stops
// when it must wait for a stream, as for `.item()`, or must know how far a stream has got, as when
// the allocator looks for blocks that another stream has finished with.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "sim/engine/memory_pass.hpp"
#include "sim/engine/streams.hpp"

namespace shardsim::engine {

class Rank {
 public:
  /// Without `limited`, the GPU has all the memory that is asked of it. With a `pass`, `blocks` are
  /// the timed half of a SplitProgram, and the pass runs each section before the rank begins it.
  Rank(const BoundProgram& bound, const std::vector<program::Block>& blocks, const MemoryPass* pass,
       Flows& flows, std::uint32_t number, const Options& options, bool limited);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  void begin_section(std::uint32_t section, Duration now);
  /// Does all that the host and the streams can do in this instant.
  void step(Duration now);
  /// When `step` is next due, unless a transfer ends first.
  [[nodiscard]] Duration next() const { return std::min(resume_at_, streams_.next()); }

  Streams& streams() { return streams_; }
  [[nodiscard]] const Streams& streams() const { return streams_; }
  [[nodiscard]] bool finished() const { return state_ == State::finished; }
  [[nodiscard]] Duration clock() const { return clock_; }
  /// Whether the last section grew reserved memory or retried.
  [[nodiscard]] bool still_growing() const { return still_growing_; }
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  [[nodiscard]] std::span<const HostChange> host_log() const { return memory_.host_log(); }
  [[nodiscard]] Count ops() const { return ops_; }
  ClassResult take_result();

  // Skipping ahead.

  struct Loop {
    std::uint32_t entry = 0;  ///< Tells one entry into a block from the next.
    std::uint32_t left = 0;
  };
  /// What changes from one period to the next while the state recurs.
  struct Progress {
    std::vector<Loop> loops;
    TimeSplit split;
    Count flops = 0, position = 0;
    int retries = 0;
  };
  /// Whether a loop with several rounds left has started one since this was last asked.
  bool take_looped() { return std::exchange(looped_, false); }
  void describe(StateSignature& state) const;
  [[nodiscard]] Progress progress() const;
  /// How often the progress since `earlier` can be repeated before the allocator needs the host.
  [[nodiscard]] Count periods_until_event(const Progress& earlier) const;
  /// Makes `periods` times the progress made since `earlier`, which would have taken `time`.
  void skip(const Progress& earlier, Count periods, Duration now, Duration time);

 private:
  enum class State : std::uint8_t { working, finished, failed };
  /// A block in progress.
  struct Call {
    const program::Instruction *begin = nullptr, *next = nullptr, *end = nullptr;
    std::uint32_t frame = 0;
    Loop loop;
  };
  struct Port {
    std::int64_t issued = 0;
    bool connected = false;
    Mark latest;  ///< The end of the latest transfer that went through its channel.
  };
  /// What became of an instruction.
  enum class Flow : std::uint8_t {
    next,
    pause,  ///< It is done, but the host now waits or has entered another block.
    retry   ///< The host waits, and then starts it again.
  };

  [[nodiscard]] bool can_run(Duration now) const;
  void run(Duration now);
  void run_block(Duration now);
  Flow execute(const program::Instruction& instruction, std::uint32_t frame, Duration now);
  void enter(std::uint32_t block, std::uint32_t frame, std::uint32_t times);
  void end_section();

  bool await(Mark mark);
  bool await_all(StreamSet streams);
  bool await_device();
  Flow synchronize(Mark mark);
  Flow launch_kernel(const program::Instruction& instruction);
  Flow launch_transfer(const program::Instruction& instruction);
  Flow wait_event(const program::Instruction& instruction);
  Flow allocate(const program::Instruction& instruction, std::uint32_t frame, Duration now);
  Flow flush_and_allocate(const program::Instruction& instruction, std::uint32_t frame);
  [[nodiscard]] bool may_finish_by_clock(StreamSet streams, Duration now) const;
  Flow pay_driver(CachingAllocator::DriverCalls calls);
  void expect_event();
  void handle_event();
  [[nodiscard]] Bytes reserved() const {
    return pass_ != nullptr ? pass_->reserved() : memory_.reserved();
  }
  Flow fail(Failure failure);

  const BoundProgram& bound_;
  const std::vector<program::Block>& blocks_;
  const RankClass& self_;
  const std::vector<KernelCost>& kernels_;
  Flows& flows_;
  bool shortcuts_;
  ClassResult result_;
  Duration clock_{};
  Streams streams_;
  Memory memory_;

  const MemoryPass* pass_;
  std::span<const MemoryEvent> due_;     ///< What is left of the pass's events.
  Count position_ = 0, next_event_ = 0;  ///< As MemoryEvent::position.
  std::array<Duration, phase_count> peak_times_{};

  State state_ = State::finished;
  std::vector<Call> calls_;
  std::uint32_t entries_ = 0;
  bool looped_ = false;
  std::vector<Mark> events_;
  std::vector<Port> ports_;
  /// For each stream, the position that the compute stream has been told to wait for.
  std::array<std::int64_t, program::stream_count> joined_{};
  Mark awaited_;
  Duration resume_at_ = never;  ///< Set while it waits for the global clock to reach its own.
  bool flushing_ = false;       ///< The allocation in progress has failed once.
  int unpaid_frees_ = 0;        ///< cudaFree calls that are waiting for the device.

  std::uint32_t section_ = 0;
  SectionRecord record_;
  std::array<bool, 2> probed_{};
  Bytes reserved_at_start_ = 0;
  bool still_growing_ = false;
  std::optional<Failure> failure_;
  Count ops_ = 0;
};

}  // namespace shardsim::engine
