// The CUDA streams of one rank. The host thread queues kernels, transfers and waits ahead of time,
// and the global clock then empties the queues.
//
// To save events, consecutive kernels are advanced as one run. A run ends only where something can
// observe it: at a recorded event, a transfer or a wait.
#pragma once

#include <array>
#include <bit>

#include "sim/engine/flows.hpp"
#include "sim/engine/result.hpp"
#include "sim/engine/ring.hpp"

namespace shardsim::engine {

/// A CUDA event: it is complete once `stream` has finished its first `position` items.
struct Mark {
  program::Stream stream{};
  std::int64_t position = 0;
};

/// A set of streams, one bit each.
using StreamSet = std::uint32_t;
constexpr StreamSet only(program::Stream stream) { return StreamSet{1} << index(stream); }
constexpr program::Stream first_of(StreamSet set) { return program::Stream(std::countr_zero(set)); }

class Streams {
 public:
  struct Item {
    enum class Kind : std::uint8_t { kernel, transfer, wait };
    Duration issued{};
    /// A kernel's picoseconds left, a transfer's turn on its channel, or the position awaited.
    std::int64_t amount = 0;
    const program::Instruction* source = nullptr;
    std::uint32_t target = 0;  ///< A transfer's channel, or the stream awaited.
    Kind kind = Kind::kernel;
    bool marked = false;  ///< Somebody may ask when it ends, so a run of kernels stops after it.
    bool solo =
        false;  ///< A transfer that runs as a kernel does, and that other transfers do not slow.
  };

  /// `timeline` may be null.
  Streams(const BoundProgram& bound, Flows& flows, std::uint32_t rank, std::vector<Span>* timeline);

  // The host's side.

  /// The driver frees a full queue's slots a batch at a time. Gives what the host must see complete
  /// before it launches on `stream`.
  Mark room(program::Stream stream) {
    return queue(stream).batch_left > 0 ? Mark{} : open_batch(stream);
  }
  void close_batches();
  /// What is queued from the host's time `issued` on belongs to `phase`.
  void enter(Phase phase, Duration issued) {
    phase_changes_.push({issued, mark(program::Stream::compute), phase});
  }
  void push(program::Stream stream, const Item& item) {
    queue(stream).items.push(item);
    --queue(stream).batch_left;
    busy_ |= only(stream);
  }
  /// Queues on the compute stream a transfer whose time is known.
  void push_solo(Duration issued, Duration time, const program::Instruction& source) {
    push(program::Stream::compute,
         {.issued = issued, .amount = time.count(), .source = &source, .solo = true});
    // Its run will count it as compute.
    split_.compute -= time;
    split_.exposed[index(bound_.program.transfers[source.a].transfer.kind)] += time;
  }
  /// An event for all that is queued on `stream`.
  Mark mark(program::Stream stream) {
    Ring<Item>& items = queue(stream).items;
    if (!items.empty()) items[items.tail() - 1].marked = true;
    return {stream, items.tail()};
  }
  [[nodiscard]] bool reached(Mark mark) const {
    return queue(mark.stream).items.head() >= mark.position;
  }
  /// A time before which `stream` will certainly finish no marked item.
  [[nodiscard]] Duration stuck_until(program::Stream stream, Duration now) const;
  [[nodiscard]] StreamSet busy() const { return busy_; }
  [[nodiscard]] const Item& front(program::Stream stream) const {
    return queue(stream).items.front();
  }

  // The clock's side.

  void begin_section(std::uint32_t section, Duration now);
  /// Does all that can be done in this instant.
  void advance(Duration now);
  /// When `advance` next has something to do, unless a transfer ends first.
  [[nodiscard]] Duration next() const;
  void begin_transfer(program::Stream stream, int drag);
  void finish_transfer(program::Stream stream, Duration start, Duration now);
  /// Slows the compute stream as much as the transfers now in progress do.
  void apply_drag(Duration now);

  /// Decides what the compute stream's idle time is attributed to from `now` on, given that the
  /// host works until `host_clock` and then waits for `host_wait`.
  void assign_blame(Duration host_clock, Mark host_wait);
  /// Adds the idle time up to `now` to the cause that it is attributed to.
  void charge(Duration now);
  [[nodiscard]] const TimeSplit& split() const { return split_; }

  void describe(StateSignature& state) const;
  void describe(Mark mark, StateSignature& state) const {
    const std::int64_t ahead = mark.position - queue(mark.stream).items.head();
    state.add(ahead > 0 ? ahead * program::stream_count + index(mark.stream) : 0);
  }
  /// Adds to the split `times` what it has gained since it was `earlier`.
  void repeat_split(const TimeSplit& earlier, Count times);

 private:
  /// What every event reads fills one cache line.
  struct alignas(64) Queue {
    Ring<Item> items;
    Duration wake = never;  ///< The end of the run, or the issue of a transfer.
    int batch_left = 0;
    int drag = 0;  ///< Of its transfer in progress.
    enum class State : std::uint8_t { idle, running, arrived } state = State::idle;
    // The run of kernels in progress.
    std::int64_t run_end = 0;
    Duration since{}, work{};
    Duration head_started = never;  ///< Set when a change of pace has cut the first kernel.
    Ring<std::int64_t> batch_ends;
  };

  struct PhaseChange {
    Duration issued{};
    Mark after;
    Phase phase{};
  };

  Queue& queue(program::Stream stream) { return queues_[index(stream)]; }
  [[nodiscard]] const Queue& queue(program::Stream stream) const { return queues_[index(stream)]; }
  [[nodiscard]] int drag_on(program::Stream stream) const {
    return stream == program::Stream::compute ? drag_ : 0;
  }
  void describe(const Queue& own, StateSignature& state) const;
  Mark open_batch(program::Stream stream);
  bool advance(program::Stream stream, Duration now);
  void plan_run(program::Stream stream, Duration now);
  void finish_run(program::Stream stream);
  void retire_kernels(program::Stream stream, Duration now);

  const BoundProgram& bound_;
  Flows& flows_;
  std::uint32_t rank_;
  int depth_, batch_;
  std::vector<Span>* timeline_;
  std::uint32_t section_ = 0;

  StreamSet busy_ = 0;
  StreamSet arrived_ = 0;  ///< Those that wait for the flows.
  StreamSet dragging_ = 0;
  int drag_ = 0;
  Duration charged_{};
  /// Idle time is the host's fault before `blamed_from_`, and then that of a transfer's kind or of
  /// one of these.
  static constexpr std::size_t side_kernels = transfer_kind_count, busy_host = side_kernels + 1,
                               not_idle = busy_host + 1;
  std::size_t blamed_ = busy_host;
  Duration blamed_from_{};
  TimeSplit split_;
  Phase phase_{};
  Ring<PhaseChange> phase_changes_;
  std::array<Queue, program::stream_count> queues_;
};

}  // namespace shardsim::engine
