// PyTorch's `Block`: a stretch of one of the caching allocator's segments.
#pragma once

#include <limits>
#include <vector>

#include "sim/base/ids.hpp"
#include "sim/base/units.hpp"

namespace shardsim::engine {

/// A block's place in its `BlockTable`.
enum class Chunk : std::uint32_t {};

/// Stands at both ends of every segment and in front of every list of free blocks. It is in use and
/// larger than any block, so that nothing merges with it and every search stops at it.
inline constexpr Chunk sentinel{0};

struct DeviceBlock {
  Bytes address = 0, size = 0;
  Chunk previous = sentinel, next = sentinel;
  std::uint32_t cached_at = 0;  ///< Searches of the large pools before it became free.
  std::uint8_t pool = 0;        ///< 2 x stream, and 1 more for a large pool.
  enum class State : std::uint8_t { free, used, unmapped } state = State::free;
  std::uint16_t bin = 0;  ///< Of its FreeList, while it is free.

  [[nodiscard]] std::size_t stream() const { return pool / 2U; }
  [[nodiscard]] bool whole_segment() const { return (index(previous) | index(next)) == 0; }
  /// What a flush could return to the driver, were it free.
  [[nodiscard]] Bytes idle_bytes() const { return size * Bytes{whole_segment()}; }
};

class BlockTable {
 public:
  DeviceBlock& operator[](Chunk chunk) { return blocks_[index(chunk)]; }
  const DeviceBlock& operator[](Chunk chunk) const { return blocks_[index(chunk)]; }

  /// An unused entry, for the caller to fill. References to the others do not survive it.
  Chunk add() {
    if (spare_ == sentinel) [[unlikely]]
      return extend();
    const Chunk chunk = spare_;
    spare_ = (*this)[chunk].next;
    return chunk;
  }
  void remove(Chunk chunk) {
    (*this)[chunk].next = spare_;
    spare_ = chunk;
  }

 private:
  [[gnu::noinline]] Chunk extend() { return append<Chunk>(blocks_, DeviceBlock{}); }

  std::vector<DeviceBlock> blocks_{
      {.size = std::numeric_limits<Bytes>::max(), .state = DeviceBlock::State::used}};
  Chunk spare_ = sentinel;  ///< The first unused entry; `next` leads to the others.
};

}  // namespace shardsim::engine
