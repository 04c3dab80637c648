#include "sim/engine/rank.hpp"

#include <algorithm>
#include <utility>

#include "sim/base/error.hpp"
#include "sim/engine/engine.hpp"

namespace shardsim::engine {

using program::Instruction;
using program::Op;
using program::Stream;
using Kind = Streams::Item::Kind;

constexpr StreamSet message_streams = [] {
  StreamSet set = 0;
  for (std::size_t stream = 0; stream < program::stream_count; ++stream) {
    if (carries_messages(Stream(stream))) set |= only(Stream(stream));
  }
  return set;
}();

Rank::Rank(const BoundProgram& bound, const std::vector<program::Block>& blocks,
           const MemoryPass* pass, Flows& flows, std::uint32_t number, const Options& options,
           bool limited)
    : bound_(bound),
      blocks_(blocks),
      self_(bound.ranks[number]),
      kernels_(bound.kernel_costs[self_.kernel_costs]),
      flows_(flows),
      shortcuts_(options.shortcuts),
      result_{.first_rank = self_.first_rank, .ranks = self_.ranks},
      streams_(bound, flows, number, options.timelines ? &result_.timeline : nullptr),
      memory_(bound, self_, options, limited, clock_, &streams_, result_),
      pass_(pass),
      events_(bound.program.events),
      ports_(self_.channel_of_port.size()) {
  result_.sections.resize(bound.program.sections.size());
}

void Rank::begin_section(std::uint32_t section, Duration now) {
  section_ = section;
  state_ = State::working;
  clock_ = resume_at_ = now;
  record_ = {.ran = true, .start = memory_.job_time()};
  probed_ = {};
  position_ = 0;
  if (pass_ != nullptr) due_ = pass_->events();
  expect_event();
  streams_.begin_section(section, now);
  memory_.begin_section(section);
  enter(std::uint32_t(bound_.program.roles[self_.role].blocks[section]), 0, 1);
}

void Rank::end_section() {
  state_ = State::finished;
  streams_.assign_blame(clock_, {});
  streams_.charge(clock_);
  record_.end = memory_.job_time();
  record_.split = streams_.split();
  memory_.end_section(record_);
  if (pass_ != nullptr) {
    record_.peak_tensor_bytes = pass_->record().peak_tensor_bytes;
    record_.probes = pass_->record().probes;
    record_.retries = pass_->record().retries;
    ops_ += pass_->ops();
  }
  result_.sections[section_] = record_;
  still_growing_ = record_.retries > 0 || reserved() > reserved_at_start_;
  reserved_at_start_ = reserved();
}

ClassResult Rank::take_result() {
  if (pass_ == nullptr) return std::move(result_);
  ClassResult result = pass_->result();
  result.first_rank = result_.first_rank;
  result.ranks = result_.ranks;
  result.sections = std::move(result_.sections);
  for (std::size_t phase = 0; phase < phase_count; ++phase)
    result.phases[phase].at_peak.time = peak_times_[phase];
  return result;
}

[[gnu::noinline]] void Rank::enter(std::uint32_t block, std::uint32_t frame, std::uint32_t times) {
  const program::Block& code = blocks_[block];
  if (times == 0 || code.empty()) return;
  ensure(frame < bound_.program.frames, "a call names one of the program's frames");
  calls_.push_back(
      {code.data(), code.data(), code.data() + code.size(), frame, {++entries_, times - 1}});
}

// Waiting. The host's clock is never behind the global one while it runs, so what a stream has
// finished lies in the host's past.

inline bool Rank::await(Mark mark) {
  if (streams_.reached(mark)) [[likely]]
    return true;
  awaited_ = mark;
  return false;
}

bool Rank::await_all(StreamSet streams) {
  for (; streams != 0; streams &= streams - 1) {
    if (!await(streams_.mark(first_of(streams)))) return false;
  }
  return true;
}

bool Rank::await_device() { return await_all(streams_.busy() & ~message_streams); }

inline Rank::Flow Rank::synchronize(Mark mark) {
  if (!await(mark)) return Flow::retry;
  clock_ += self_.device.event_op;
  return Flow::next;
}

// Launching.

inline Rank::Flow Rank::launch_kernel(const Instruction& instruction) {
  if (!await(streams_.room(instruction.stream))) return Flow::retry;
  const KernelCost& cost = kernels_[instruction.a];
  std::int64_t run = cost.run.count();
  if (self_.slowdown != 1) run = std::int64_t(double(run) * self_.slowdown);
  streams_.push(instruction.stream, {clock_ + cost.lead, run, &instruction});
  clock_ += cost.launch;
  record_.flops += cost.flops;
  return Flow::next;
}

[[gnu::noinline]] Rank::Flow Rank::launch_transfer(const Instruction& instruction) {
  const Stream stream = instruction.stream;
  if (!await(streams_.room(stream))) return Flow::retry;
  const Binding& binding = bound_.bindings[binding_index(instruction)];
  if (binding.kind == Binding::Kind::shared && !ports_[binding.group].connected) {
    const Bytes bytes = bound_.communicator_bytes(self_, instruction);
    if (pass_ == nullptr && !memory_.add_communicator(bytes)) return fail(memory_.failure(bytes));
    ports_[binding.group].connected = true;
  }
  const std::size_t port =
      binding.port + (binding.kind == Binding::Kind::local ? index(stream) : 0);
  const std::uint32_t channel = self_.channel_of_port[port];
  clock_ += flows_.costs_of_shape(channel).plans[binding.plan].launch;
  if (binding.kind == Binding::Kind::alone) return Flow::next;
  Mark& latest = ports_[port].latest;
  const bool in_turn =
      latest.stream == Stream::compute || latest.position <= joined_[index(latest.stream)];
  if (shortcuts_ && stream == Stream::compute && in_turn && bound_.channels[channel].solo) {
    streams_.push_solo(clock_, bound_.channels[channel].times[binding.plan], instruction);
    return Flow::next;
  }
  streams_.push(stream, {clock_, ports_[port].issued++, &instruction, channel, Kind::transfer});
  latest = streams_.mark(stream);
  return stream != Stream::host || await(latest) ? Flow::next : Flow::pause;
}

inline Rank::Flow Rank::wait_event(const Instruction& instruction) {
  const Mark event = events_[instruction.a];
  if (instruction.stream == Stream::host) return synchronize(event);
  if (!await(streams_.room(instruction.stream))) return Flow::retry;
  clock_ += self_.device.event_op;
  if (instruction.stream == Stream::compute) {
    joined_[index(event.stream)] = std::max(joined_[index(event.stream)], event.position);
  }
  streams_.push(instruction.stream,
                {clock_, event.position, &instruction, std::uint32_t(event.stream), Kind::wait});
  return Flow::next;
}

// Allocating.

bool Rank::may_finish_by_clock(StreamSet streams, Duration now) const {
  if (clock_ == now) return false;
  for (; streams != 0; streams &= streams - 1) {
    if (!shortcuts_ || streams_.stuck_until(first_of(streams), now) <= clock_) return true;
  }
  return false;
}

inline Rank::Flow Rank::allocate(const Instruction& instruction, std::uint32_t frame,
                                 Duration now) {
  if (flushing_) [[unlikely]]
    return flush_and_allocate(instruction, frame);
  // Which deferred frees this sees depends on how far their streams have got by the host's time.
  if (const StreamSet holding = memory_.collect_for(instruction.a);
      holding != 0 && may_finish_by_clock(holding, now)) {
    resume_at_ = clock_;
    return Flow::retry;
  }
  const Memory::Outcome outcome = memory_.allocate({instruction.a, frame}, instruction.stream);
  if (outcome == Memory::Outcome::done) [[likely]]
    return Flow::next;
  return outcome == Memory::Outcome::full ? flush_and_allocate(instruction, frame)
                                          : pay_driver(memory_.take_driver_calls());
}

[[gnu::noinline]] Rank::Flow Rank::flush_and_allocate(const Instruction& instruction,
                                                      std::uint32_t frame) {
  flushing_ = !await_device();
  if (flushing_) return Flow::retry;
  ++record_.retries;
  memory_.empty_cache();
  if (memory_.allocate({instruction.a, frame}, instruction.stream) == Memory::Outcome::full) {
    return fail(memory_.failure(instruction));
  }
  return pay_driver(memory_.take_driver_calls());
}

Rank::Flow Rank::pay_driver(CachingAllocator::DriverCalls calls) {
  clock_ += calls.mallocs * self_.device.segment_alloc;
  unpaid_frees_ = calls.frees;
  return calls.frees > 0 ? Flow::pause : Flow::next;
}

Rank::Flow Rank::fail(Failure failure) {
  failure_ = std::move(failure);
  state_ = State::failed;
  return Flow::retry;
}

void Rank::expect_event() {
  next_event_ = due_.empty() ? std::numeric_limits<Count>::max() : due_.front().position;
}

void Rank::handle_event() {
  const MemoryEvent& event = due_.front();
  switch (event.kind) {
    case MemoryEvent::Kind::peak:
      peak_times_[index(event.phase)] = memory_.job_time();
      break;
    case MemoryEvent::Kind::wait_for_device:
      if (!await_device()) return;
      break;
    case MemoryEvent::Kind::driver_calls:
      pay_driver(event.calls);
      break;
    case MemoryEvent::Kind::failure_at_launch:
      if (!await(streams_.room(event.stream))) return;
      [[fallthrough]];
    case MemoryEvent::Kind::failure:
      failure_ = pass_->failure();
      failure_->rank = self_.first_rank;
      failure_->time = memory_.job_time();
      state_ = State::failed;
  }
  due_ = due_.subspan(1);
  expect_event();
}

// The interpreter.

inline Rank::Flow Rank::execute(const Instruction& instruction, std::uint32_t frame, Duration now) {
  const auto [op, stream, a, b] = instruction;
  switch (op) {
    case Op::kernel:
      return launch_kernel(instruction);
    case Op::transfer:
    case Op::receive:
      return launch_transfer(instruction);
    case Op::host_ops:
      clock_ += a * self_.device.host_op;
      break;
    case Op::alloc:
      return allocate(instruction, frame, now);
    case Op::free:
      memory_.free({a, frame});
      break;
    case Op::move:
      memory_.move({a, frame}, {b, frame});
      break;
    case Op::record_stream:
      memory_.record_stream({a, frame}, stream);
      break;
    case Op::use:
      break;
    case Op::record_event:
      events_[a] = streams_.mark(stream);
      clock_ += self_.device.event_op;
      break;
    case Op::wait_event:
      return wait_event(instruction);
    case Op::sync_event:
      return synchronize(events_[a]);
    case Op::sync_stream:
      return synchronize(streams_.mark(stream));
    case Op::sync_device:
      return await_device() ? synchronize({}) : Flow::retry;
    case Op::empty_cache:
      if (!await_device()) return Flow::retry;
      memory_.empty_cache();
      return pay_driver(memory_.take_driver_calls());
    case Op::phase:
      memory_.enter(Phase(a));
      streams_.enter(Phase(a), clock_);
      streams_.close_batches();
      break;
    case Op::probe:
      if (!std::exchange(probed_[a], true)) record_.probes[a] = memory_.tensor_bytes();
      break;
    case Op::call:
      --position_;
      enter(a, b == program::same_frame ? frame : b, 1);
      return Flow::pause;
    case Op::repeat:
      --position_;
      enter(a, frame, b);
      return Flow::pause;
  }
  return Flow::next;
}

/// Runs the innermost block until it ends, calls another, has to wait or meets a MemoryEvent.
[[gnu::flatten]] void Rank::run_block(Duration now) {
  const std::size_t depth = calls_.size() - 1;
  const Call call = calls_[depth];
  const Instruction* next = call.next;
  const Instruction* const end = next + std::min<Count>(call.end - next, next_event_ - position_);
  for (Flow flow = Flow::next; flow == Flow::next && next != end;) {
    flow = execute(*next, call.frame, now);
    if (flow != Flow::retry) ++next;
  }
  ops_ += next - call.next;
  position_ += next - call.next;
  calls_[depth].next = next;
}

inline bool Rank::can_run(Duration now) const {
  return state_ == State::working && streams_.reached(awaited_) &&
         (resume_at_ == never || resume_at_ == now);
}

void Rank::run(Duration now) {
  clock_ = std::max(clock_, now);
  resume_at_ = never;
  while (can_run(now)) {
    if (unpaid_frees_ > 0) {
      if (await_device()) clock_ += std::exchange(unpaid_frees_, 0) * self_.device.segment_free;
    } else if (position_ == next_event_) {
      handle_event();
    } else if (calls_.empty()) {
      if (await_all(streams_.busy())) end_section();
    } else if (Call& call = calls_.back(); call.next != call.end) {
      run_block(now);
    } else if (call.loop.left > 0) {
      looped_ = --call.loop.left > 1;
      call.next = call.begin;
    } else {
      calls_.pop_back();
    }
  }
}

void Rank::step(Duration now) {
  streams_.charge(now);
  streams_.advance(now);
  while (can_run(now)) {
    run(now);
    streams_.advance(now);
  }
  streams_.assign_blame(clock_, awaited_);
}

// Skipping ahead.

void Rank::describe(StateSignature& state) const {
  // A rank that has finished has no part in what follows, once the global clock has passed its own.
  if (finished() && clock_ <= state.now) return state.add(-1);
  state.add(state_, state.pending(clock_), resume_at_, flushing_, unpaid_frees_, probed_[0],
            probed_[1], calls_.size(), due_.size());
  for (const Call& call : calls_) state.add(call.begin, call.next, call.frame);
  streams_.describe(awaited_, state);
  for (const Mark& event : events_) {
    if (streams_.reached(event)) continue;
    state.add(&event);
    streams_.describe(event, state);
  }
  state.add(0);
  for (const Port& port : ports_) state.add(port.connected);
  streams_.describe(state);
  memory_.describe(state);
}

Rank::Progress Rank::progress() const {
  Progress progress{{}, streams_.split(), record_.flops, position_, record_.retries};
  for (const Call& call : calls_) progress.loops.push_back(call.loop);
  return progress;
}

Count Rank::periods_until_event(const Progress& earlier) const {
  const Count each = position_ - earlier.position;
  // The host may have begun the instruction after its position, so it stops short of the event.
  return each == 0 ? std::numeric_limits<Count>::max()
                   : std::max<Count>(next_event_ - position_ - 1, 0) / each;
}

void Rank::skip(const Progress& earlier, Count periods, Duration now, Duration time) {
  for (std::size_t depth = 0; depth < calls_.size(); ++depth) {
    std::uint32_t& left = calls_[depth].loop.left;
    left -= periods * (earlier.loops[depth].left - left);
  }
  streams_.repeat_split(earlier.split, periods);
  position_ += periods * (position_ - earlier.position);
  record_.flops += periods * (record_.flops - earlier.flops);
  record_.retries += int(periods) * (record_.retries - earlier.retries);
  memory_.skip(now, time);
}

}  // namespace shardsim::engine
