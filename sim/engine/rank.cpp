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

Rank::Rank(const BoundProgram& bound, Flows& flows, std::uint32_t number, const Options& options,
           bool limited)
    : bound_(bound),
      self_(bound.ranks[number]),
      kernels_(bound.kernel_costs[self_.kernel_costs]),
      flows_(flows),
      shortcuts_(options.shortcuts),
      result_{.first_rank = self_.first_rank, .ranks = self_.ranks},
      streams_(bound, flows, number, options.timelines ? &result_.timeline : nullptr),
      memory_(bound, self_, options, limited, clock_, streams_, result_),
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
  reserved_at_start_ = memory_.reserved();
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
  result_.sections[section_] = record_;
  still_growing_ = record_.retries > 0 || memory_.reserved() > reserved_at_start_;
}

void Rank::enter(std::uint32_t block, std::uint32_t frame, std::uint32_t times) {
  const program::Block& code = bound_.program.blocks[block];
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

Rank::Flow Rank::launch_transfer(const Instruction& instruction) {
  const Stream stream = instruction.stream;
  if (!await(streams_.room(stream))) return Flow::retry;
  const Binding& binding = bound_.bindings[binding_index(instruction)];
  if (binding.kind == Binding::Kind::shared && !ports_[binding.group].connected) {
    const program::Program& program = bound_.program;
    const Bytes bytes =
        program.groups[index(program.transfers[instruction.a].group)].has_buffers
            ? flows_.costs_of_shape(self_.channel_of_port[binding.group]).communicator_bytes
            : 0;
    if (!memory_.add_communicator(bytes)) return fail(no<program::BufferId>, bytes);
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
  return outcome == Memory::Outcome::full ? flush_and_allocate(instruction, frame) : pay_driver();
}

Rank::Flow Rank::flush_and_allocate(const Instruction& instruction, std::uint32_t frame) {
  flushing_ = !await_device();
  if (flushing_) return Flow::retry;
  ++record_.retries;
  memory_.empty_cache();
  if (memory_.allocate({instruction.a, frame}, instruction.stream) == Memory::Outcome::full) {
    return fail(program::BufferId(instruction.a), 0);
  }
  return pay_driver();
}

Rank::Flow Rank::pay_driver() {
  const CachingAllocator::DriverCalls calls = memory_.take_driver_calls();
  clock_ += calls.mallocs * self_.device.segment_alloc;
  unpaid_frees_ = calls.frees;
  return calls.frees > 0 ? Flow::pause : Flow::next;
}

Rank::Flow Rank::fail(program::BufferId buffer, Bytes outside) {
  failure_ = memory_.failure(buffer, outside);
  state_ = State::failed;
  return Flow::retry;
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
      return pay_driver();
    case Op::phase:
      memory_.enter(Phase(a));
      streams_.enter(Phase(a), clock_);
      streams_.close_batches();
      break;
    case Op::probe:
      if (!std::exchange(probed_[a], true)) record_.probes[a] = memory_.tensor_bytes();
      break;
    case Op::call:
      enter(a, b == program::same_frame ? frame : b, 1);
      return Flow::pause;
    case Op::repeat:
      enter(a, frame, b);
      return Flow::pause;
  }
  return Flow::next;
}

/// Runs the innermost block until it ends, calls another, or has to wait.
void Rank::run_block(Duration now) {
  const std::size_t depth = calls_.size() - 1;
  const Call call = calls_[depth];
  const Instruction* next = call.next;
  for (Flow flow = Flow::next; flow == Flow::next && next != call.end;) {
    flow = execute(*next, call.frame, now);
    if (flow != Flow::retry) ++next;
  }
  ops_ += next - call.next;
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
  // The clock of a rank that has finished falls ever further behind, so its state never recurs.
  state.add(state_, finished() ? clock_ : state.pending(clock_), resume_at_, flushing_,
            unpaid_frees_, probed_[0], probed_[1], calls_.size());
  for (const Call& call : calls_) state.add(call.begin, call.next, call.frame);
  streams_.describe(awaited_, state);
  for (const Mark event : events_) streams_.describe(event, state);
  for (const Port& port : ports_) state.add(port.connected);
  streams_.describe(state);
  memory_.describe(state);
}

Rank::Progress Rank::progress() const {
  Progress progress{{}, streams_.split(), record_.flops, record_.retries};
  for (const Call& call : calls_) progress.loops.push_back(call.loop);
  return progress;
}

void Rank::skip(const Progress& earlier, Count periods, Duration now, Duration time) {
  for (std::size_t depth = 0; depth < calls_.size(); ++depth) {
    std::uint32_t& left = calls_[depth].loop.left;
    left -= periods * (earlier.loops[depth].left - left);
  }
  streams_.repeat_split(earlier.split, periods);
  record_.flops += periods * (record_.flops - earlier.flops);
  record_.retries += int(periods) * (record_.retries - earlier.retries);
  memory_.skip(now, time);
}

}  // namespace shardsim::engine
