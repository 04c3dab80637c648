#include "sim/engine/allocator.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "sim/engine/state_signature.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::engine {
namespace {

constexpr Bytes small_request = MiB, small_segment = 2 * MiB;
constexpr Bytes own_segment_from = 10 * MiB, segment_unit = 2 * MiB;
/// The addresses of an expandable segment. PyTorch's are finite, and it then opens another.
constexpr Bytes expandable_range = Bytes{1} << 54;

constexpr std::size_t pool_for(Bytes size, std::size_t stream) {
  return 2 * stream + (size > small_request ? 1 : 0);
}
constexpr bool is_large(std::size_t pool) { return pool % 2 == 1; }

}  // namespace

CachingAllocator::CachingAllocator(const AllocatorSettings& settings, Bytes capacity,
                                   std::size_t streams)
    : expandable_(settings.expandable_segments),
      divisions_(settings.roundup_power2_divisions),
      max_split_(settings.max_split_size_mb ? *settings.max_split_size_mb * MiB : unlimited),
      max_rounding_(settings.max_non_split_rounding_mb * MiB),
      large_segment_(settings.large_segment_size_mb * MiB) {
  pools_.reserve(2 * streams);
  for (std::size_t pool = 0; pool < 2 * streams; ++pool) {
    pools_.push_back({FreeList(is_large(pool) ? small_request : min_block)});
  }
  if (!settings.per_process_memory_fraction || capacity == unlimited) return;
  allowed_ = Bytes(*settings.per_process_memory_fraction * double(capacity));
  if (settings.garbage_collection_threshold > 0) {
    collect_above_ = Bytes(settings.garbage_collection_threshold * double(allowed_));
  }
}

[[gnu::noinline]] Bytes CachingAllocator::rounded_to_division(Bytes bytes) const {
  const auto power = Bytes(std::bit_floor(std::uint64_t(bytes)));
  const Bytes unit = bytes > min_block * divisions_ ? power / divisions_ : min_block;
  return round_up(round_up(bytes, unit), min_block);
}

Bytes CachingAllocator::segment_size(Bytes size) const {
  if (size <= small_request) return small_segment;
  return size < own_segment_from ? std::max(large_segment_, size) : round_up(size, segment_unit);
}

CachingAllocator::DriverCalls CachingAllocator::take_driver_calls() {
  layout_version_ += calls_.mallocs + calls_.frees;
  return std::exchange(calls_, {});
}

void CachingAllocator::describe(StateSignature& state) const {
  state.add(layout_version_ + calls_.mallocs + calls_.frees);
  for (const Pool& pool : pools_) {
    state.add(-1);
    for (const Chunk chunk : pool.free.ascending()) {
      const Block& block = (*this)[chunk];
      state.add(block.address, block.size, searches_ - block.cached_at);
    }
  }
}

// Lists of blocks.

Chunk CachingAllocator::create(const Block& block) {
  const Chunk chunk = blocks_.add();
  at(chunk) = block;
  return chunk;
}

/// Cuts a block after `size` bytes and gives the upper part, whose state the caller sets.
[[gnu::always_inline]] inline Chunk CachingAllocator::split(Chunk chunk, Bytes size) {
  const Chunk rest = blocks_.add();
  Block &lower = at(chunk), &upper = at(rest);
  upper.address = lower.address + size;
  upper.size = lower.size - size;
  upper.pool = lower.pool;
  upper.previous = chunk;
  upper.next = lower.next;
  at(lower.next).previous = rest;
  lower.next = rest;
  lower.size = size;
  return rest;
}

inline void CachingAllocator::absorb_next(Chunk chunk) {
  Block& block = at(chunk);
  const Chunk absorbed = block.next;
  block.size += at(absorbed).size;
  block.next = at(absorbed).next;
  at(block.next).previous = chunk;
  blocks_.remove(absorbed);
}

[[gnu::always_inline]] inline void CachingAllocator::list(Chunk chunk) {
  Block& block = at(chunk);
  block.state = State::free;
  block.cached_at = searches_;
  pools_[block.pool].free.insert(chunk, blocks_);
}

[[gnu::always_inline]] inline void CachingAllocator::unlist(Chunk chunk) {
  pools_[at(chunk).pool].free.erase(chunk, blocks_);
}

/// free_block and try_merge_blocks.
[[gnu::always_inline]] inline Chunk CachingAllocator::merge_and_list(Chunk chunk) {
  if (const Chunk next = at(chunk).next; is(next, State::free)) {
    unlist(next);
    absorb_next(chunk);
  }
  if (const Chunk previous = at(chunk).previous; is(previous, State::free)) {
    unlist(previous);
    absorb_next(previous);
    chunk = previous;
  }
  list(chunk);
  idle_ += at(chunk).idle_bytes();
  return chunk;
}

// Allocating and freeing.

/// should_split: the bytes that a request takes from a block.
inline Bytes CachingAllocator::taken(Chunk chunk, Bytes size) const {
  const Block& block = (*this)[chunk];
  if (expandable_ || !is_large(block.pool)) return size;
  return block.size - size > small_request && size < max_split_ ? size : block.size;
}

void CachingAllocator::claim(Chunk chunk, Bytes size) {
  idle_ -= at(chunk).idle_bytes();
  unlist(chunk);
  if (size < at(chunk).size) list(split(chunk, size));
  at(chunk).state = State::used;
}

/// get_free_block.
Chunk CachingAllocator::reuse(Bytes size, std::size_t stream) {
  const std::size_t pool = pool_for(size, stream);
  if (collect_above_ != unlimited && is_large(pool)) ++searches_;
  Chunk chunk = pools_[pool].free.first_at_least(size, blocks_);
  if (expandable_ && chunk != sentinel) [[unlikely]]
    chunk = least_growable(pools_[pool].free, chunk);
  // The sentinel is too large for any request.
  if (at(chunk).size >= (size < max_split_ ? max_split_ : size + max_rounding_)) return no<Chunk>;
  claim(chunk, taken(chunk, size));
  return chunk;
}

void CachingAllocator::free(Chunk chunk) { merge_and_list(chunk); }

[[gnu::noinline]] Chunk CachingAllocator::grow(Bytes size, std::size_t stream, Bytes limit) {
  const std::size_t pool = pool_for(size, stream);
  if (reserved_ > collect_above_) collect_garbage();
  Chunk chunk = obtain(size, pool, limit);
  if (chunk == no<Chunk> && release_oversize(size, pool)) chunk = obtain(size, pool, limit);
  if (chunk != no<Chunk>) claim(chunk, taken(chunk, size));
  return chunk;
}

/// alloc_block. Segments take rising addresses, so that of equal blocks the oldest is reused.
Chunk CachingAllocator::obtain(Bytes size, std::size_t pool, Bytes limit) {
  const Bytes segment = segment_size(size);
  if (reserved_ + segment > allowed_) return no<Chunk>;
  if (expandable_) return expand(size, pool, limit);
  if (reserved_ + segment > limit) return no<Chunk>;
  next_address_ += segment;
  return add_segment(next_address_ - segment, segment, pool / 2, is_large(pool));
}

Chunk CachingAllocator::add_segment(Bytes address, Bytes size, std::size_t stream, bool large) {
  const auto pool = std::uint8_t(2 * stream + (large ? 1 : 0));
  const Chunk chunk = create({.address = address, .size = size, .pool = pool});
  list(chunk);
  reserved_ += size;
  idle_ += size;
  ++calls_.mallocs;
  return chunk;
}

// Giving memory back.

void CachingAllocator::release_segment(Chunk chunk) {
  unlist(chunk);
  reserved_ -= at(chunk).size;
  idle_ -= at(chunk).size;
  blocks_.remove(chunk);
  ++calls_.frees;
}

void CachingAllocator::release_cached() {
  for (const Pool& pool : pools_) {
    for (const Chunk chunk : pool.free.ascending()) {
      if (expandable_) {
        unmap(chunk);
      } else if (at(chunk).whole_segment()) {
        release_segment(chunk);
      }
    }
  }
}

/// garbage_collect_cached_blocks: each pass frees the segments of at least average age.
void CachingAllocator::collect_garbage() {
  std::vector<Chunk> idle;
  for (std::size_t pool = 1; pool < pools_.size(); pool += 2) {
    for (const Chunk chunk : pools_[pool].free.ascending()) {
      if (at(chunk).whole_segment()) idle.push_back(chunk);
    }
  }
  const auto age = [&](Chunk chunk) { return Count{searches_ - at(chunk).cached_at}; };
  while (reserved_ > collect_above_ && !idle.empty()) {
    Count total_age = 0;
    for (const Chunk chunk : idle) total_age += age(chunk);
    const auto count = Count(idle.size());
    std::erase_if(idle, [&](Chunk chunk) {
      const bool old = age(chunk) * count >= total_age;
      if (old) release_segment(chunk);
      return old;
    });
  }
}

/// release_available_cached_blocks.
bool CachingAllocator::release_oversize(Bytes size, std::size_t pool) {
  if (max_split_ == unlimited || expandable_) return false;
  const Bytes wanted = std::max(size, max_split_);
  const std::vector<Chunk> chunks = pools_[pool].free.ascending();
  Bytes released = 0;
  // The smallest block that is enough by itself, or else the largest ones.
  const auto enough = std::partition_point(chunks.begin(), chunks.end(),
                                           [&](Chunk chunk) { return at(chunk).size < wanted; });
  std::size_t end = std::min<std::size_t>(enough - chunks.begin() + 1, chunks.size());
  for (; end > 0 && released < wanted; --end) {
    const Chunk chunk = chunks[end - 1];
    if (at(chunk).size < max_split_) break;
    if (!at(chunk).whole_segment()) continue;
    released += at(chunk).size;
    release_segment(chunk);
  }
  return released >= wanted;
}

// Expandable segments. Unmapped blocks are whole pages, and never neighbours.

Bytes CachingAllocator::page_size(std::size_t pool) const {
  return is_large(pool) ? large_segment_ : small_segment;
}

Bytes CachingAllocator::growable_size(Chunk chunk) const {
  const Block& block = (*this)[chunk];
  return block.size + (is(block.next, State::unmapped) ? (*this)[block.next].size : 0);
}

/// get_free_block passes over a block that could grow, for a larger one that cannot grow as far.
[[gnu::noinline]] Chunk CachingAllocator::least_growable(const FreeList& free, Chunk best) const {
  while (is((*this)[best].next, State::unmapped)) {
    const Chunk next = free.after(best, blocks_);
    if (next == sentinel || growable_size(next) >= growable_size(best)) break;
    best = next;
  }
  return best;
}

/// try_allocate_expandable_block: the lowest run of free and unmapped space that holds `size`.
Chunk CachingAllocator::expand(Bytes size, std::size_t pool, Bytes limit) {
  std::vector<Chunk>& unmapped = pools_[pool].unmapped;
  if (unmapped.empty()) {
    unmapped.push_back(
        create({.size = expandable_range, .pool = std::uint8_t(pool), .state = State::unmapped}));
  }
  for (const Chunk hole : unmapped) {
    Chunk first = is(at(hole).previous, State::free) ? at(hole).previous : hole;
    Bytes found = 0, missing = 0;
    for (Chunk chunk = first; found < size && !is(chunk, State::used); chunk = at(chunk).next) {
      const Bytes part = std::min(at(chunk).size, size - found);
      if (is(chunk, State::unmapped)) missing += round_up(part, page_size(pool));
      found += part;
    }
    if (found < size) continue;
    if (reserved_ + missing > limit) break;
    if (first == hole) first = map(hole, size);
    while (at(first).size < size) first = map(at(first).next, size - at(first).size);
    return first;
  }
  return no<Chunk>;
}

/// map_block: maps up to `bytes` at the start of a hole, and gives the free block that holds them.
Chunk CachingAllocator::map(Chunk chunk, Bytes bytes) {
  std::vector<Chunk>& unmapped = pools_[at(chunk).pool].unmapped;
  const auto place = std::find(unmapped.begin(), unmapped.end(), chunk);
  const Bytes pages = round_up(bytes, page_size(at(chunk).pool));
  if (pages < at(chunk).size) {
    *place = split(chunk, pages);
    at(*place).state = State::unmapped;
  } else {
    unmapped.erase(place);
  }
  reserved_ += at(chunk).size;
  ++calls_.mallocs;
  return merge_and_list(chunk);
}

/// unmap_block: unmaps the pages that lie wholly inside a free block.
void CachingAllocator::unmap(Chunk chunk) {
  const Block block = at(chunk);
  const Bytes page = page_size(block.pool);
  const Bytes from = round_up(block.address, page);
  const Bytes to = (block.address + block.size) / page * page;
  if (from >= to) return;

  unlist(chunk);
  if (from > block.address) {
    const Chunk lower = std::exchange(chunk, split(chunk, from - block.address));
    list(lower);
  }
  if (to < block.address + block.size) list(split(chunk, to - from));
  at(chunk).state = State::unmapped;
  reserved_ -= to - from;
  ++calls_.frees;

  std::vector<Chunk>& unmapped = pools_[block.pool].unmapped;
  if (is(at(chunk).next, State::unmapped)) {
    std::erase(unmapped, at(chunk).next);
    absorb_next(chunk);
  }
  if (is(at(chunk).previous, State::unmapped)) {
    absorb_next(at(chunk).previous);
    return;
  }
  const auto below = [&](Chunk hole) { return at(hole).address < from; };
  unmapped.insert(std::partition_point(unmapped.begin(), unmapped.end(), below), chunk);
}

}  // namespace shardsim::engine
