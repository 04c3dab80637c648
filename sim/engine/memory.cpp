#include "sim/engine/memory.hpp"

#include <algorithm>

#include "sim/base/error.hpp"
#include "sim/engine/engine.hpp"

namespace shardsim::engine {

using program::BufferId;
using program::Space;

Memory::Memory(const BoundProgram& bound, const RankClass& rank, const Options& options,
               bool limited, const Duration& clock, Streams* streams, ClassResult& result)
    : bound_(bound),
      clock_(clock),
      streams_(streams),
      result_(result),
      capacity_(limited ? rank.device.capacity : unlimited),
      allocator_(options.allocator, capacity_, program::stream_count),
      host_(options.allocator),
      slots_(bound.slots[rank.role]),
      plain_(slots_.plain.end - slots_.plain.begin),
      framed_(bound.program.frames) {
  result.capacity = rank.device.capacity;
  result.context = result.peak_device = rank.device.context;
  if (options.timelines) trace_.emplace(result);
}

inline Memory::Slot& Memory::slot(Name name) {
  const BufferInfo& info = bound_.buffers[name.buffer];
  std::vector<Slot>& slots = info.framed ? framed_[name.frame] : plain_;
  const RoleSlots::Range range = info.framed ? slots_.framed : slots_.plain;
  if (info.slot - range.begin >= slots.size()) [[unlikely]]
    open_frame(name, range, slots);
  return slots[info.slot - range.begin];
}

[[gnu::noinline]] void Memory::open_frame(Name name, RoleSlots::Range range,
                                          std::vector<Slot>& slots) const {
  const std::uint32_t wanted = bound_.buffers[name.buffer].slot;
  if (wanted < range.begin || wanted >= range.end) misused(name, "is not allocated");
  slots.resize(range.end - range.begin);
}

inline Memory::Slot& Memory::live_slot(Name name) {
  Slot& held = slot(name);
  if (!held.live) [[unlikely]]
    misused(name, "is not allocated");
  return held;
}

[[gnu::noinline]] void Memory::misused(Name name, const char* how) const {
  throw std::logic_error(fmt::format("rank {}: buffer {} ({}) of frame {} {}", result_.first_rank,
                                     name.buffer, bound_.program.buffers[name.buffer].label.name,
                                     name.frame, how));
}

// Peaks.

inline MemorySample Memory::sample() const {
  return {job_time(), allocated_, allocator_.reserved(), by_category_, by_owner_};
}

[[gnu::noinline]] void Memory::observe() { trace_->observe(sample()); }

[[gnu::noinline]] void Memory::note_peak() {
  result_.phases[index(phase_)].at_peak = sample();
  new_peak_ = true;
}

[[gnu::always_inline]] inline void Memory::note_allocated() {
  peak_tensor_bytes_ = std::max(peak_tensor_bytes_, tensor_bytes_);
  if (allocated_ > result_.phases[index(phase_)].at_peak.allocated) note_peak();
  if (trace_) [[unlikely]]
    observe();
}

[[gnu::noinline]] void Memory::note_reserved() {
  const Bytes resident = result_.context + result_.communicators + reserved();
  const Bytes device = std::max(resident, std::min(resident + managed_, result_.capacity));
  PhasePeak& peak = result_.phases[index(phase_)];
  peak.occurred = true;
  peak.reserved = std::max(peak.reserved, reserved());
  peak.device = std::max(peak.device, device);
}

[[gnu::noinline]] void Memory::enter(Phase phase) {
  if (trace_ && phase != phase_) {
    trace_->close_span(sample());
    trace_->open_span(phase, sample());
  }
  phase_ = phase;
  if (!result_.phases[index(phase)].occurred) note_peak();
  note_allocated();
  note_reserved();
}

void Memory::begin_section(std::uint32_t section) {
  section_ = section;
  peak_tensor_bytes_ = tensor_bytes_;
  if (trace_) trace_->open_span(phase_, sample());
}

void Memory::end_section(SectionRecord& record) {
  record.peak_tensor_bytes = peak_tensor_bytes_;
  if (trace_) trace_->close_span(sample());
  for (const PhasePeak& peak : result_.phases) {
    result_.peak_allocated = std::max(result_.peak_allocated, peak.at_peak.allocated);
    result_.peak_reserved = std::max(result_.peak_reserved, peak.reserved);
    result_.peak_device = std::max(result_.peak_device, peak.device);
  }
}

// Buffers.

void Memory::free_deferred(std::int64_t block) {
  deferred_bytes_ -= allocator_[Chunk(block)].size;
  allocator_.free(Chunk(block));
}

[[gnu::noinline]] StreamSet Memory::collect(std::uint32_t buffer) {
  const BufferInfo& info = bound_.buffers[buffer];
  if (info.bytes == 0) return 0;
  const auto reached = [&](Mark mark) { return streams_->reached(mark); };
  if (info.space == Space::device) {
    device_frees_.collect(reached, [&](std::int64_t block) { free_deferred(block); });
    return device_frees_.waiting();
  }
  if (info.space != Space::pinned) return 0;
  pinned_frees_.collect(reached, [&](std::int64_t block) { host_.release(block, moment()); });
  return pinned_frees_.waiting();
}

Memory::Outcome Memory::allocate(Name name, program::Stream stream) {
  const BufferInfo& info = bound_.buffers[name.buffer];
  Slot& into = slot(name);
  if (into.live) [[unlikely]]
    misused(name, "is allocated twice");
  if (info.space != Space::device || info.bytes == 0) [[unlikely]] {
    allocate_elsewhere(name, into);
    return Outcome::done;
  }

  const Bytes size = allocator_.rounded(info.bytes);
  Outcome outcome = Outcome::done;
  Chunk chunk = allocator_.reuse(size, index(stream));
  if (chunk == no<Chunk>) [[unlikely]] {
    chunk =
        allocator_.grow(size, index(stream), capacity_ - result_.context - result_.communicators);
    if (chunk == no<Chunk>) return Outcome::full;
    outcome = Outcome::called_driver;
    note_reserved();
  }
  into = {std::uint32_t(chunk), 0, true};
  const Bytes taken = allocator_[chunk].size;
  allocated_ += taken;
  by_category_[index(info.category)] += taken;
  by_owner_[index(info.owner)] += taken;
  tensor_bytes_ += info.tensor_bytes();
  note_allocated();
  // A flush waits for the deferred frees, and unmaps every free page of an expandable segment.
  const Bytes kept =
      allocator_.is_expandable() ? allocated_ : reserved() - allocator_.idle() - deferred_bytes_;
  result_.peak_after_flush = std::max(result_.peak_after_flush, kept);
  return outcome;
}

[[gnu::noinline]] void Memory::allocate_elsewhere(Name name, Slot& into) {
  const BufferInfo& info = bound_.buffers[name.buffer];
  into = {std::uint32_t(no<Chunk>), 0, true};
  if (info.space == Space::managed) {
    managed_ += info.bytes;
    note_reserved();
  } else if (info.space != Space::device) {
    into.block = std::uint32_t(host_.allocate(BufferId(name.buffer), info, moment()));
    into.on_host = true;
  }
}

void Memory::free(Name name) {
  const BufferInfo& info = bound_.buffers[name.buffer];
  Slot& from = live_slot(name);
  from.live = false;
  const auto chunk = Chunk(from.block);
  if (info.space != Space::device || chunk == no<Chunk>) [[unlikely]]
    return free_elsewhere(name, from);

  const Bytes size = allocator_[chunk].size;
  allocated_ -= size;
  by_category_[index(info.category)] -= size;
  by_owner_[index(info.owner)] -= size;
  tensor_bytes_ -= info.tensor_bytes();
  if (from.users == 0) {
    allocator_.free(chunk);
  } else {
    defer_free(from);
  }
  if (trace_) [[unlikely]]
    observe();
}

[[gnu::noinline]] void Memory::defer_free(const Slot& from) {
  deferred_bytes_ += allocator_[Chunk(from.block)].size;
  device_frees_.hold(from.block, from.users, *streams_);
}

[[gnu::noinline]] void Memory::free_elsewhere(Name name, const Slot& from) {
  const BufferInfo& info = bound_.buffers[name.buffer];
  if (info.space == Space::device || info.space == Space::managed) {
    if (info.space == Space::managed) managed_ -= info.bytes;
    return;
  }
  host_.hand_over(BufferId(name.buffer), no<BufferId>, info.space == Space::nvme, moment());
  if (info.space == Space::pinned && from.users != 0) {
    pinned_frees_.hold(from.block, from.users, *streams_);
  } else {
    host_.release(from.block, moment());
  }
}

[[gnu::noinline]] void Memory::move(Name from, Name to) {
  const BufferInfo& source = bound_.buffers[from.buffer];
  const BufferInfo& target = bound_.buffers[to.buffer];
  const Slot moved = std::exchange(live_slot(from), {});
  Slot& into = slot(to);
  if (into.live) misused(to, "is allocated twice");
  if (source.space != target.space) misused(to, "takes over memory of another space");
  into = moved;
  if (source.space == Space::managed) {
    managed_ += target.bytes - source.bytes;
  } else if (source.space != Space::device) {
    host_.hand_over(BufferId(from.buffer), BufferId(to.buffer), source.space == Space::nvme,
                    moment());
  } else {
    const Bytes size = Chunk(moved.block) == no<Chunk> ? 0 : allocator_[Chunk(moved.block)].size;
    by_category_[index(source.category)] -= size;
    by_category_[index(target.category)] += size;
    by_owner_[index(source.owner)] -= size;
    by_owner_[index(target.owner)] += size;
    tensor_bytes_ += target.tensor_bytes() - source.tensor_bytes();
    note_allocated();
  }
}

void Memory::record_stream(Name name, program::Stream stream) {
  Slot& held = live_slot(name);
  const bool own =
      bound_.buffers[name.buffer].space == Space::device &&
      (Chunk(held.block) == no<Chunk> || allocator_[Chunk(held.block)].stream() == index(stream));
  if (!own) held.users |= only(stream);
}

[[gnu::noinline]] void Memory::empty_cache() {
  // synchronize_and_free_events. What a pending message holds, a framework would have got back.
  device_frees_.collect([](Mark) { return true; },
                        [&](std::int64_t block) { free_deferred(block); });
  allocator_.release_cached();
  if (trace_) observe();
}

bool Memory::add_communicator(Bytes bytes) {
  if (result_.context + result_.communicators + reserved() + bytes > capacity_) return false;
  result_.communicators += bytes;
  note_reserved();
  return true;
}

Failure Memory::failure(const program::Instruction& alloc) const {
  Failure named =
      failure(allocator_.segment_size(allocator_.rounded(bound_.buffers[alloc.a].bytes)));
  named.buffer = BufferId(alloc.a);
  named.scope = program::ScopeId(alloc.b);
  return named;
}

Failure Memory::failure(Bytes requested) const {
  Failure failure{.device = Failure::Device::gpu,
                  .phase = phase_,
                  .section = section_,
                  .rank = result_.first_rank,
                  .time = job_time(),
                  .requested = requested,
                  .allocated = allocated_,
                  .reserved = reserved(),
                  .capacity = capacity_,
                  .by_category = by_category_,
                  .by_owner = by_owner_};
  for (std::size_t id = 0; id < bound_.buffers.size(); ++id) {
    const BufferInfo& info = bound_.buffers[id];
    if (info.space != Space::device) continue;
    const std::uint32_t place = info.slot - (info.framed ? slots_.framed : slots_.plain).begin;
    const auto holds = [&](const std::vector<Slot>& slots) {
      return place < slots.size() && slots[place].live;
    };
    const Count instances =
        info.framed ? std::count_if(framed_.begin(), framed_.end(), holds) : Count{holds(plain_)};
    if (instances > 0) failure.live.push_back({BufferId(id), instances});
  }
  return failure;
}

// Skipping ahead.

void Memory::describe(const std::vector<Slot>& slots, StateSignature& state) const {
  for (const Slot& held : slots) {
    if (!held.live) continue;
    state.add((&held - slots.data()) << program::stream_count | held.users);
    if (held.on_host) {
      host_.describe_block(held.block, state);
    } else {
      describe(Chunk(held.block), state);
    }
  }
  state.add(-1);
}

void Memory::describe(Chunk chunk, StateSignature& state) const {
  if (chunk == no<Chunk>) return state.add(-1);
  // Blocks tile their segments, so their addresses give their sizes.
  state.add(allocator_[chunk].address / min_block * 2 * program::stream_count +
            allocator_[chunk].pool);
}

void Memory::describe(StateSignature& state) const {
  state.add(phase_);
  allocator_.describe(state);
  host_.describe(skipped_, state);
  if (streams_ != nullptr) {
    device_frees_.describe(*streams_, state,
                           [&](std::int64_t block) { describe(Chunk(block), state); });
    pinned_frees_.describe(*streams_, state,
                           [&](std::int64_t block) { host_.describe_block(block, state); });
  }
  describe(plain_, state);
  for (const std::vector<Slot>& frame : framed_) describe(frame, state);
}

void Memory::skip(Duration now, Duration time) {
  host_.postpone(now + skipped_, time);
  skipped_ += time;
}

}  // namespace shardsim::engine
