// PyTorch's CUDA caching allocator (c10/cuda/CUDACachingAllocator.cpp), without its clock: the
// caller decides when a free takes effect and what a flush waits for.
#pragma once

#include <limits>
#include <vector>

#include "sim/engine/free_list.hpp"

namespace shardsim {
struct AllocatorSettings;
}

namespace shardsim::engine {

inline constexpr Bytes unlimited = std::numeric_limits<Bytes>::max() / 4;
inline constexpr Bytes min_block = 512;

struct StateSignature;

class CachingAllocator {
 public:
  using Block = DeviceBlock;

  /// Calls to the driver, which cost the host time.
  struct DriverCalls {
    int mallocs = 0, frees = 0;
  };

  /// `capacity` is what per_process_memory_fraction is a fraction of; it may be `unlimited`.
  CachingAllocator(const AllocatorSettings& settings, Bytes capacity, std::size_t streams);

  /// round_size.
  [[nodiscard]] Bytes rounded(Bytes bytes) const {
    return divisions_ > 1 ? rounded_to_division(bytes) : (bytes + min_block - 1) & -min_block;
  }
  /// get_allocation_size.
  [[nodiscard]] Bytes segment_size(Bytes size) const;

  /// A block for a rounded, positive `size` from the cache, or none.
  Chunk reuse(Bytes size, std::size_t stream);
  /// After a miss: a block from the driver, or none if `reserved()` would pass `limit`.
  Chunk grow(Bytes size, std::size_t stream, Bytes limit);
  void free(Chunk chunk);
  /// release_cached_blocks: returns every free segment, or every free page, to the driver.
  void release_cached();

  [[nodiscard]] const Block& operator[](Chunk chunk) const { return blocks_[chunk]; }
  [[nodiscard]] Bytes reserved() const { return reserved_; }
  /// Of the free segments, which a flush would return to the driver.
  [[nodiscard]] Bytes idle() const { return idle_; }
  [[nodiscard]] bool is_expandable() const { return expandable_; }
  /// The calls made since this was last asked.
  DriverCalls take_driver_calls();
  /// All but the used blocks, which their holders describe.
  void describe(StateSignature& state) const;

  // The steps of `grow` and `release_cached`, from which a recorded state can also be rebuilt.
  Chunk add_segment(Bytes address, Bytes size, std::size_t stream, bool large);
  /// Marks the low `size` bytes of a free block as used; the rest stays free.
  void claim(Chunk chunk, Bytes size);
  void release_segment(Chunk chunk);

 private:
  using State = Block::State;
  struct Pool {
    FreeList free;
    std::vector<Chunk> unmapped;  ///< By address.
  };

  Block& at(Chunk chunk) { return blocks_[chunk]; }
  [[nodiscard]] bool is(Chunk chunk, State state) const { return blocks_[chunk].state == state; }
  [[nodiscard]] Bytes rounded_to_division(Bytes bytes) const;
  [[nodiscard]] Bytes taken(Chunk chunk, Bytes size) const;
  Chunk create(const Block& block);
  Chunk split(Chunk chunk, Bytes size);
  void absorb_next(Chunk chunk);
  void list(Chunk chunk);
  void unlist(Chunk chunk);
  Chunk merge_and_list(Chunk chunk);

  Chunk obtain(Bytes size, std::size_t pool, Bytes limit);
  void collect_garbage();
  bool release_oversize(Bytes size, std::size_t pool);

  [[nodiscard]] Bytes page_size(std::size_t pool) const;
  [[nodiscard]] Bytes growable_size(Chunk chunk) const;
  [[nodiscard]] Chunk least_growable(const FreeList& free, Chunk best) const;
  Chunk expand(Bytes size, std::size_t pool, Bytes limit);
  Chunk map(Chunk chunk, Bytes bytes);
  void unmap(Chunk chunk);

  bool expandable_;
  int divisions_;
  Bytes max_split_, max_rounding_, large_segment_;
  Bytes allowed_ = unlimited, collect_above_ = unlimited;

  BlockTable blocks_;
  std::vector<Pool> pools_;
  Bytes reserved_ = 0, idle_ = 0, next_address_ = 0;
  std::uint32_t searches_ = 0;
  DriverCalls calls_;
  Count layout_version_ = 0;  ///< Rises whenever the segments change.
};

}  // namespace shardsim::engine
