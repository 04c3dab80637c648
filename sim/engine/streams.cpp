#include "sim/engine/streams.hpp"

#include <algorithm>

namespace shardsim::engine {
namespace {

using program::Stream;
using Kind = Streams::Item::Kind;

constexpr int batches_per_queue = 16;

constexpr Duration dragged(std::int64_t work, int drag) {
  return Duration(work + work / 1000 * drag);
}

/// time x 1000 / (1000 + drag), without overflow.
constexpr std::int64_t undragged(std::int64_t time, int drag) {
  const int pace = 1000 + drag;
  return drag == 0 ? time : time / pace * 1000 + time % pace * 1000 / pace;
}

Mark awaited(const Streams::Item& wait) { return {Stream(wait.target), wait.amount}; }

}  // namespace

Streams::Streams(const BoundProgram& bound, Flows& flows, std::uint32_t rank,
                 std::vector<Span>* timeline)
    : bound_(bound),
      flows_(flows),
      rank_(rank),
      depth_(std::max(1, bound.ranks[rank].device.queue_depth)),
      batch_(std::max(1, depth_ / batches_per_queue)),
      timeline_(timeline) {}

Mark Streams::open_batch(Stream stream) {
  Queue& own = queue(stream);
  const std::int64_t tail = mark(stream).position;
  Ring<std::int64_t>& ends = own.batch_ends;
  if (ends.empty() || ends[ends.tail() - 1] != tail) ends.push(tail);
  while (ends.front() < tail + batch_ - depth_) ends.pop();
  const Mark needed{stream, ends.front()};
  if (reached(needed)) own.batch_left = batch_;
  return needed;
}

void Streams::close_batches() {
  for (Queue& each : queues_) each.batch_left = 0;
}

Duration Streams::stuck_until(Stream stream, Duration now) const {
  const Queue& own = queue(stream);
  const Item& item = own.items.front();
  switch (own.state) {
    case Queue::State::running:
      // Were the drag lifted now, the rest would take 1000 / (1000 + drag) of its time or more.
      return now + (own.wake - now) / (1000 + drag_on(stream)) * 999;
    case Queue::State::arrived:
      return flows_.earliest_end(item.target, now);
    default:
      if (item.kind != Kind::wait) return item.issued;
      return reached(awaited(item)) ? now : stuck_until(awaited(item).stream, now);
  }
}

void Streams::begin_section(std::uint32_t section, Duration now) {
  section_ = section;
  split_ = {};
  charged_ = now;
  close_batches();
}

// Kernels. Each starts when the one before has ended and the host has issued it.

inline void Streams::plan_run(Stream stream, Duration now) {
  Queue& own = queue(stream);
  const int drag = drag_on(stream);
  Duration end = now, work{};
  std::int64_t position = own.items.head();
  while (position < own.items.tail() && own.items[position].kind == Kind::kernel) {
    const Item& kernel = own.items[position++];
    const Duration time =
        drag == 0 || kernel.solo ? Duration(kernel.amount) : dragged(kernel.amount, drag);
    end = std::max(end, kernel.issued) + time;
    work += time;
    if (kernel.marked) break;
  }
  own.state = Queue::State::running;
  own.since = now;
  own.wake = end;
  own.work = work;
  own.run_end = position;
}

/// Takes the run forward to `now` kernel by kernel, and cuts the one in progress.
void Streams::retire_kernels(Stream stream, Duration now) {
  Queue& own = queue(stream);
  Duration clock = own.since, worked{};
  for (; own.items.head() < own.run_end; own.items.pop()) {
    Item& kernel = own.items.front();
    const int drag = kernel.solo ? 0 : drag_on(stream);
    const Duration start = std::max(clock, kernel.issued);
    clock = start + dragged(kernel.amount, drag);
    if (clock > now && start >= now) break;
    own.head_started = std::min(own.head_started, start);
    worked += std::min(clock, now) - start;
    if (clock > now) {
      kernel.amount -= undragged((now - start).count(), drag);
      break;
    }
    if (timeline_ != nullptr) {
      timeline_->push_back({own.head_started, clock - own.head_started, *kernel.source, section_});
    }
    own.head_started = never;
  }
  if (stream != Stream::compute) return;
  split_.compute += worked;
  split_.launch += now - own.since - worked;
}

inline void Streams::finish_run(Stream stream) {
  Queue& own = queue(stream);
  own.state = Queue::State::idle;
  if (timeline_ != nullptr) return retire_kernels(stream, own.wake);
  own.items.pop_until(own.run_end);
  own.head_started = never;
  if (stream != Stream::compute) return;
  split_.compute += own.work;
  split_.launch += own.wake - own.since - own.work;
}

void Streams::apply_drag(Duration now) {
  int drag = 0;
  for (StreamSet rest = dragging_; rest != 0; rest &= rest - 1) {
    drag = std::max(drag, queue(first_of(rest)).drag);
  }
  if (drag == drag_) return;
  const bool running = queue(Stream::compute).state == Queue::State::running;
  if (running) retire_kernels(Stream::compute, now);
  drag_ = drag;
  if (running) plan_run(Stream::compute, now);
}

// Transfers and waits.

void Streams::begin_transfer(Stream stream, int drag) {
  queue(stream).drag = drag;
  dragging_ |= only(stream);
}

void Streams::finish_transfer(Stream stream, Duration start, Duration now) {
  Queue& own = queue(stream);
  if (stream == Stream::compute) charge(now);  // Its end may be the end of a phase.
  if (timeline_ != nullptr) {
    timeline_->push_back({start, now - start, *own.items.front().source, section_});
  }
  own.items.pop();
  own.state = Queue::State::idle;
  own.drag = 0;
  arrived_ &= ~only(stream);
  dragging_ &= ~only(stream);
}

/// Tells whether the stream stopped at a wait.
inline bool Streams::advance(Stream stream, Duration now) {
  Queue& own = queue(stream);
  while (own.state != Queue::State::arrived) {
    if (own.state == Queue::State::running) {
      if (own.wake > now) return false;
      finish_run(stream);
    }
    own.wake = never;
    if (own.items.empty()) {
      busy_ &= ~only(stream);
      return false;
    }
    const Item& item = own.items.front();
    if (item.kind == Kind::kernel) {
      plan_run(stream, now);
    } else if (item.kind == Kind::wait) {
      if (!reached(awaited(item))) return true;
      own.items.pop();
    } else if (item.issued > now) {
      own.wake = item.issued;
      return false;
    } else {
      if (flows_.turn(item.target) != item.amount) return false;
      const Binding& binding = bound_.bindings[binding_index(*item.source)];
      flows_.arrive(item.target, {rank_, stream},
                    flows_.costs_of_shape(item.target).plans[binding.plan]);
      own.state = Queue::State::arrived;
      arrived_ |= only(stream);
    }
  }
  return false;
}

void Streams::advance(Duration now) {
  StreamSet waiting = 0;
  for (StreamSet due = busy_ & ~arrived_; due != 0;) {
    for (; due != 0; due &= due - 1) {
      if (advance(first_of(due), now)) waiting |= only(first_of(due));
    }
    for (StreamSet rest = waiting; rest != 0; rest &= rest - 1) {
      if (reached(awaited(front(first_of(rest))))) due |= only(first_of(rest));
    }
    waiting &= ~due;
  }
}

Duration Streams::next() const {
  Duration next = never;
  for (StreamSet rest = busy_ & ~arrived_; rest != 0; rest &= rest - 1) {
    next = std::min(next, queue(first_of(rest)).wake);
  }
  return next;
}

// Blame. Runs on the compute stream keep their own accounts.

void Streams::assign_blame(Duration host_clock, Mark host_wait) {
  Stream stream = Stream::compute;
  blamed_ = not_idle;
  if (queue(stream).state == Queue::State::running) return;
  blamed_from_ = {};
  if (queue(stream).items.empty()) {
    blamed_ = busy_host;
    if (reached(host_wait)) return;
    blamed_from_ = host_clock;
    stream = host_wait.stream;
  }
  for (;; stream = awaited(front(stream)).stream) {
    blamed_from_ = std::max(blamed_from_, front(stream).issued);
    if (front(stream).kind != Kind::wait) break;
  }
  const Item& cause = front(stream);
  blamed_ = cause.kind == Kind::kernel
                ? side_kernels
                : index(bound_.program.transfers[cause.source->a].transfer.kind);
}

void Streams::charge(Duration now) {
  if (blamed_ != not_idle) {
    const Duration from = blamed_ == busy_host ? now : std::clamp(blamed_from_, charged_, now);
    split_.launch += from - charged_;
    (blamed_ < side_kernels ? split_.exposed[blamed_] : split_.compute) += now - from;
  }
  for (; !phase_changes_.empty(); phase_changes_.pop()) {
    const PhaseChange& change = phase_changes_.front();
    if (change.issued > now || !reached(change.after)) break;
    const Duration from = std::exchange(charged_, std::max(charged_, change.issued));
    split_.phases[index(std::exchange(phase_, change.phase))] += charged_ - from;
  }
  split_.phases[index(phase_)] += now - charged_;
  charged_ = now;
}

// Skipping ahead.

void Streams::describe(const Queue& own, StateSignature& state) const {
  const std::int64_t head = own.items.head();
  state.add(own.items.tail() - head, own.batch_left, own.drag, own.state, own.wake);
  if (own.state == Queue::State::running) state.add(own.since, own.run_end - head);
  // Of the batches that have ended, only the last can decide what the host waits for.
  std::int64_t batch = own.batch_ends.tail();
  while (batch > own.batch_ends.head()) {
    if (own.batch_ends[--batch] <= head) break;
  }
  state.add(own.batch_ends.tail() - batch);
  for (; batch < own.batch_ends.tail(); ++batch) state.add(own.batch_ends[batch] - head);

  for (std::int64_t position = head; position < own.items.tail(); ++position) {
    const Item& item = own.items[position];
    state.add(item.source, item.issued, int{item.marked} + 2 * int{item.solo});
    if (item.kind == Kind::wait) {
      describe(awaited(item), state);
    } else {
      state.add(item.amount - (item.kind == Kind::transfer ? flows_.turn(item.target) : 0));
    }
  }
}

void Streams::describe(StateSignature& state) const {
  state.add(drag_, blamed_, charged_, std::max(blamed_from_, charged_));
  for (const Queue& own : queues_) describe(own, state);
  state.add(phase_, phase_changes_.tail() - phase_changes_.head());
  for (std::int64_t i = phase_changes_.head(); i < phase_changes_.tail(); ++i) {
    state.add(phase_changes_[i].issued, phase_changes_[i].phase);
    describe(phase_changes_[i].after, state);
  }
}

void Streams::repeat_split(const TimeSplit& earlier, Count times) {
  split_.compute += times * (split_.compute - earlier.compute);
  split_.launch += times * (split_.launch - earlier.launch);
  for (std::size_t kind = 0; kind < transfer_kind_count; ++kind) {
    split_.exposed[kind] += times * (split_.exposed[kind] - earlier.exposed[kind]);
  }
  for (std::size_t phase = 0; phase < phase_count; ++phase) {
    split_.phases[phase] += times * (split_.phases[phase] - earlier.phases[phase]);
  }
}

}  // namespace shardsim::engine
