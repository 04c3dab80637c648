#include "sim/engine/memory_pass.hpp"

#include <algorithm>

namespace shardsim::engine {
namespace {

constexpr std::size_t most_events = 1 << 20;
/// Instructions run between two looks at the state, per word of it.
constexpr Count instructions_per_word = 2;

}  // namespace

MemoryPass::MemoryPass(const BoundProgram& bound, const SplitProgram& split, const RankClass& rank,
                       const Options& options, bool limited)
    : bound_(bound),
      split_(split),
      rank_(rank),
      result_{.first_rank = rank.first_rank},
      memory_(bound, rank, options, limited, no_time_, nullptr, result_),
      connected_(rank.channel_of_port.size()) {}

bool MemoryPass::serves(const RankClass& rank) const {
  const auto buffers = [&](std::uint32_t channel) {
    return bound_.transfer_costs[bound_.channels[channel].costs_of_shape].communicator_bytes;
  };
  return rank.role == rank_.role && rank.device.capacity == rank_.device.capacity &&
         rank.device.context == rank_.device.context &&
         std::ranges::equal(rank.channel_of_port, rank_.channel_of_port, {}, buffers, buffers);
}

std::vector<std::int64_t> MemoryPass::state() const {
  StateSignature signature;
  memory_.describe(signature);
  return std::move(signature.words);
}

void MemoryPass::run(std::uint32_t section) {
  const program::BlockId block = bound_.program.roles[rank_.role].blocks[section];
  std::vector<std::int64_t> start = state();
  // A step that left everything as it found it will do so again.
  if (block == last_block_ && events_.empty() && start == last_start_) return;
  last_block_ = block;
  last_start_ = std::move(start);

  position_ = ops_ = 0;
  events_.clear();
  record_ = {};
  probed_ = {};
  memory_.begin_section(section);
  run_block(std::uint32_t(block), 0);
  memory_.end_section(record_);
}

[[gnu::noinline]] void MemoryPass::add_event(MemoryEvent event) {
  if (events_.size() == most_events) throw TooManyMemoryEvents();
  event.position = position_;
  events_.push_back(event);
  ++added_;
}

inline void MemoryPass::note_peak() {
  if (!memory_.take_new_peak()) [[likely]]
    return;
  const bool replaces = !events_.empty() && events_.back().kind == MemoryEvent::Kind::peak &&
                        events_.back().phase == memory_.phase();
  if (replaces) events_.pop_back();
  add_event({.kind = MemoryEvent::Kind::peak, .phase = memory_.phase()});
}

/// As Rank::flush_and_allocate and Rank::pay_driver.
[[gnu::noinline]] void MemoryPass::finish_allocation(Memory::Outcome outcome,
                                                     const program::Instruction& instruction,
                                                     std::uint32_t frame) {
  if (outcome == Memory::Outcome::full) {
    add_event({.kind = MemoryEvent::Kind::wait_for_device});
    ++record_.retries;
    memory_.empty_cache();
    if (memory_.allocate({instruction.a, frame}, instruction.stream) == Memory::Outcome::full) {
      failure_ = memory_.failure(instruction);
      return add_event({.kind = MemoryEvent::Kind::failure});
    }
  }
  note_peak();
  add_event({.kind = MemoryEvent::Kind::driver_calls, .calls = memory_.take_driver_calls()});
}

void MemoryPass::connect(const program::Instruction& transfer) {
  const std::uint32_t port = bound_.bindings[binding_index(transfer)].group;
  if (connected_[port]) return;
  connected_[port] = true;
  const Bytes bytes = bound_.communicator_bytes(rank_, transfer);
  if (memory_.add_communicator(bytes)) return;
  failure_ = memory_.failure(bytes);
  add_event({.kind = MemoryEvent::Kind::failure_at_launch, .stream = transfer.stream});
}

// Most of a pipeline's simulation is spent here, so the allocator is inlined.
[[gnu::flatten]] void MemoryPass::run_block(std::uint32_t block, std::uint32_t frame) {
  const SplitProgram::MemoryBlock& code = split_.memory[block];
  ops_ += code.untimed;
  for (const auto& [instruction, timed_before] : code.ops) {
    position_ += timed_before;
    if (instruction.op == program::Op::free) {
      memory_.free({instruction.a, frame});
      continue;
    }
    if (instruction.op != program::Op::alloc) {
      execute(instruction, frame);
    } else if (const auto outcome = memory_.allocate({instruction.a, frame}, instruction.stream);
               outcome != Memory::Outcome::done) {
      finish_allocation(outcome, instruction, frame);
    }
    if (failure_) return;
    note_peak();
  }
  position_ += code.timed_after;
}

[[gnu::noinline]] void MemoryPass::execute(const program::Instruction& instruction,
                                           std::uint32_t frame) {
  using program::Op;
  const auto [op, stream, a, b] = instruction;
  switch (op) {
    case Op::move:
      return memory_.move({a, frame}, {b, frame});
    case Op::phase:
      return memory_.enter(Phase(a));
    case Op::probe:
      if (!std::exchange(probed_[a], true)) record_.probes[a] = memory_.tensor_bytes();
      return;
    case Op::empty_cache:
      add_event({.kind = MemoryEvent::Kind::wait_for_device});
      memory_.empty_cache();
      return add_event(
          {.kind = MemoryEvent::Kind::driver_calls, .calls = memory_.take_driver_calls()});
    case Op::call:
      return run_block(a, b == program::same_frame ? frame : b);
    case Op::repeat:
      return repeat(a, frame, b);
    default:
      return connect(instruction);
  }
}

// Brent's cycle detection: the state is compared with one that is saved ever more seldom.
void MemoryPass::repeat(std::uint32_t block, std::uint32_t frame, Count times) {
  struct {
    std::vector<std::int64_t> state;
    Count round = 0, position = 0, events = -1;
  } saved;
  Count next_look = 0, looks = 0, patience = 1;
  for (Count round = 1; round <= times && !failure_; ++round) {
    run_block(block, frame);
    if (ops_ < next_look || round == times) continue;
    std::vector<std::int64_t> now = state();
    next_look = ops_ + instructions_per_word * std::ssize(now);
    const bool quiet = saved.events == added_;
    if (quiet && now == saved.state) {
      const Count period = round - saved.round, periods = (times - round) / period;
      position_ += periods * (position_ - saved.position);
      round += periods * period;
      saved.events = -1;
    } else if (!quiet || ++looks == patience) {
      saved = {std::move(now), round, position_, added_};
      patience = quiet ? 2 * patience : 1;
      looks = 0;
    }
  }
}

}  // namespace shardsim::engine
