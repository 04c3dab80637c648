// The free blocks of one allocator pool, in the order of PyTorch's BlockComparatorSize: by size,
// then by address. It does the work of a std::set, which took most of a simulation's time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <vector>

#include "sim/engine/device_block.hpp"

namespace shardsim::engine {

/// Sizes fall into bins, four to an octave, and each bin is kept in descending order. A job mostly
/// takes and returns the smallest block of a bin, which moves no other. A listed block must keep
/// its size and address.
class FreeList {
 public:
  /// The bins tell apart sizes from `smallest` to 65,536 times that; the outer two hold the rest.
  explicit FreeList(Bytes smallest) : first_step_(step_of(smallest)) {}

  [[gnu::always_inline]] void insert(Chunk chunk, BlockTable& blocks) {
    DeviceBlock& block = blocks[chunk];
    const int number = bin_of(block.size);
    block.bin = std::uint16_t(number);
    if (!bins_ || (*bins_)[number].last == (*bins_)[number].limit) [[unlikely]]
      make_room(number);
    occupied_ |= std::uint64_t{1} << number;
    Bin& bin = (*bins_)[number];
    Chunk* gap = ++bin.last;
    for (int moved = 0; precedes(blocks[gap[-1]], block); --gap) {
      if (++moved > nearby) [[unlikely]] {
        gap = open_gap(bin, gap, block, blocks);
        break;
      }
      *gap = gap[-1];
    }
    *gap = chunk;
  }

  [[gnu::always_inline]] void erase(Chunk chunk, const BlockTable& blocks) {
    const int number = blocks[chunk].bin;
    Bin& bin = (*bins_)[number];
    // From the end, entries move forward by one until `chunk` has been overwritten.
    Chunk* place = bin.last--;
    int moved = 0;
    for (Chunk carried = *place; carried != chunk; std::swap(carried, *--place)) {
      if (++moved > nearby) [[unlikely]] {
        close_gap(bin, place, carried, blocks[chunk], blocks);
        break;
      }
    }
    occupied_ ^= std::uint64_t{*bin.last == sentinel} << number;  // If the bin is now empty.
  }

  /// These two give the sentinel if there is no such block.
  [[nodiscard]] Chunk first_at_least(Bytes size, const BlockTable& blocks) const {
    const int number = bin_of(size);
    const std::uint64_t bins = occupied_ >> number;
    if (bins == 0) return sentinel;
    const Chunk smallest = *(*bins_)[number + std::countr_zero(bins)].last;
    if (blocks[smallest].size >= size) [[likely]]
      return smallest;
    return first_from(number, {.size = size}, blocks);
  }
  [[nodiscard]] Chunk after(Chunk chunk, const BlockTable& blocks) const {
    const DeviceBlock& block = blocks[chunk];
    return first_from(block.bin, {.address = block.address + 1, .size = block.size}, blocks);
  }

  [[nodiscard]] std::vector<Chunk> ascending() const {
    std::vector<Chunk> chunks;
    for (std::uint64_t rest = occupied_; rest != 0; rest &= rest - 1) {
      for (const Chunk* entry = (*bins_)[std::countr_zero(rest)].last; *entry != sentinel; --entry)
        chunks.push_back(*entry);
    }
    return chunks;
  }

 private:
  static constexpr int bin_count = 64;
  /// Within this many entries of a bin's end, moving them one by one is faster than searching.
  static constexpr int nearby = 12;
  struct Bin {
    Chunk* last = nullptr;
    Chunk* limit = nullptr;            ///< The last entry that there is room for.
    std::unique_ptr<Chunk[]> entries;  ///< The first is the sentinel.
  };

  /// The position of the leading bit, and the two bits after it.
  static int step_of(Bytes size) {
    const int shift = 61 - std::countl_zero(std::uint64_t(size) | 4);
    return 4 * shift + int(size >> shift);
  }
  [[nodiscard]] int bin_of(Bytes size) const {
    const int number = step_of(size) - first_step_;
    if (unsigned(number) < bin_count) [[likely]]
      return number;
    return number < 0 ? 0 : bin_count - 1;
  }
  /// As one number, the pair compares without a branch.
  static bool precedes(const DeviceBlock& a, const DeviceBlock& b) {
    const auto key = [](const DeviceBlock& block) {
      return __uint128_t(block.size) << 64 | std::uint64_t(block.address);
    };
    return key(a) < key(b);
  }

  // The rare cases.

  /// The first of a bin's entries before `end` that precedes `block`, or else `end`.
  static Chunk* first_preceding(const Bin& bin, Chunk* end, const DeviceBlock& block,
                                const BlockTable& blocks) {
    return std::partition_point(bin.entries.get(), end,
                                [&](Chunk entry) { return !precedes(blocks[entry], block); });
  }
  [[gnu::noinline]] static Chunk* open_gap(const Bin& bin, Chunk* gap, const DeviceBlock& block,
                                           const BlockTable& blocks) {
    Chunk* const place = first_preceding(bin, gap, block, blocks);
    std::copy_backward(place, gap, gap + 1);
    return place;
  }
  /// Takes `block` out of the entries before `end`, and puts `carried` after them.
  [[gnu::noinline]] static void close_gap(const Bin& bin, Chunk* end, Chunk carried,
                                          const DeviceBlock& block, const BlockTable& blocks) {
    Chunk* const rest = first_preceding(bin, end, block, blocks);
    *std::copy(rest, end, rest - 1) = carried;
  }
  /// The first block that does not precede `least`, which belongs to the occupied bin `number`.
  [[nodiscard, gnu::noinline]] Chunk first_from(int number, const DeviceBlock& least,
                                                const BlockTable& blocks) const {
    const Bin& bin = (*bins_)[number];
    if (!precedes(blocks[bin.entries[1]], least))
      return first_preceding(bin, bin.last + 1, least, blocks)[-1];
    const std::uint64_t higher = occupied_ & ~std::uint64_t{1} << number;
    return higher == 0 ? sentinel : *(*bins_)[std::countr_zero(higher)].last;
  }
  [[gnu::noinline]] void make_room(int number) {
    if (!bins_) bins_ = std::make_unique<std::array<Bin, bin_count>>();
    Bin& bin = (*bins_)[number];
    const std::ptrdiff_t count = bin.last - bin.entries.get(), room = 2 * count + 5;
    auto larger = std::make_unique<Chunk[]>(room + 1);
    for (std::ptrdiff_t i = 1; i <= count; ++i) larger[i] = bin.entries[i];
    bin = {&larger[count], &larger[room], std::move(larger)};
  }

  int first_step_;
  std::uint64_t occupied_ = 0;
  std::unique_ptr<std::array<Bin, bin_count>> bins_;
};

}  // namespace shardsim::engine
