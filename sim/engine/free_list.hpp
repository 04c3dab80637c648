// The free blocks of one allocator pool, in the order of PyTorch's BlockComparatorSize: by size,
// then by address. It does the work of a std::set, which took most of a simulation's time.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <memory>
#include <vector>

#include "sim/base/ids.hpp"
#include "sim/base/units.hpp"

namespace shardsim::engine {

enum class Chunk : std::uint32_t {};

/// Sizes fall into bins, four to an octave, and each bin is kept in descending order. A job mostly
/// takes and returns the first block of a bin, which moves no other. A bin has room at both ends,
/// so that freeing many equal blocks in either order is cheap.
class FreeList {
 public:
  struct Entry {
    Bytes size = 0, address = 0;
    Chunk chunk{};
  };

  /// The bins tell apart sizes from `smallest` to 65,536 times that; the outer two hold the rest.
  explicit FreeList(Bytes smallest) : first_step_(step_of(smallest)) {}

  [[gnu::always_inline]] void insert(Bytes size, Bytes address, Chunk chunk) {
    const int number = bin_of(size);
    if (!bins_ || (*bins_)[number].last == (*bins_)[number].limit) [[unlikely]]
      make_room(number);
    occupied_ |= std::uint64_t{1} << number;
    Bin& bin = (*bins_)[number];
    Entry* const place =
        precedes(*bin.last, size, address) ? open_gap(number, size, address) : ++bin.last;
    *place = {size, address, chunk};
  }

  /// Where an entry is, until the list changes. Past the end, `entry` is null.
  struct Place {
    int bin = 0;
    Entry* entry = nullptr;
  };

  void erase(Place place) {
    Bin& bin = (*bins_)[place.bin];
    if (place.entry == bin.last) {
      --bin.last;
    } else if (place.entry - bin.first < bin.last - place.entry) {
      std::copy_backward(bin.first++, place.entry, place.entry + 1);
    } else {
      std::copy(place.entry + 1, bin.last-- + 1, place.entry);
    }
    occupied_ ^= std::uint64_t{bin.last == bin.first} << place.bin;
  }

  void erase(Bytes size, Bytes address) {
    const int number = bin_of(size);
    Bin& bin = (*bins_)[number];
    if (bin.last - bin.first > nearby && precedes(bin.last[-nearby], size, address)) [[unlikely]]
      return erase({number, first_preceding(bin, size, address) - 1});
    Entry* gap = bin.last;
    while (gap->address != address) --gap;
    for (; gap != bin.last; ++gap) *gap = gap[1];
    --bin.last;
    occupied_ ^= std::uint64_t{bin.last == bin.first} << number;
  }

  [[nodiscard]] Place first_at_least(Bytes size) const {
    const int number = bin_of(size);
    if ((occupied_ >> number & 1) == 0) return first_above(number);
    const Bin& bin = (*bins_)[number];
    if (bin.last->size >= size) return {number, bin.last};
    if (bin.first[1].size < size) return first_above(number);
    const auto fits = [&](const Entry& entry) { return entry.size >= size; };
    return {number, std::partition_point(bin.first, bin.last, fits) - 1};
  }

  [[nodiscard]] Place after(Place place) const {
    if (place.entry[-1].size == guard) return first_above(place.bin);
    return {place.bin, place.entry - 1};
  }

  [[nodiscard]] std::vector<Chunk> ascending() const {
    std::vector<Chunk> chunks;
    for (Place place = first_at_least(0); place.entry != nullptr; place = after(place)) {
      chunks.push_back(place.entry->chunk);
    }
    return chunks;
  }

 private:
  static constexpr int bin_count = 64;
  /// Within this many entries of a bin's end, moving them one by one is faster than searching.
  static constexpr std::ptrdiff_t nearby = 24;
  /// The size of an entry that stands before each bin's, and precedes nothing.
  static constexpr Bytes guard = std::numeric_limits<Bytes>::max();
  struct Bin {
    Entry *first = nullptr, *last = nullptr, *limit = nullptr;  ///< `first` is the guard.
    std::unique_ptr<Entry[]> entries;
  };

  [[gnu::noinline]] void make_room(int number) {
    if (!bins_) bins_ = std::make_unique<std::array<Bin, bin_count>>();
    Bin& bin = (*bins_)[number];
    const std::ptrdiff_t count = bin.last - bin.first, margin = count / 2 + 4;
    auto larger = std::make_unique<Entry[]>(count + 2 * margin + 1);
    Entry* const first = &larger[margin];
    first->size = guard;
    for (std::ptrdiff_t i = 1; i <= count; ++i) first[i] = bin.first[i];
    bin = {first, first + count, first + count + margin, std::move(larger)};
  }
  /// Moves the fewer entries aside, for one that does not go last.
  Entry* open_gap(int number, Bytes size, Bytes address) {
    Bin& bin = (*bins_)[number];
    if (bin.last - bin.first <= nearby || !precedes(bin.last[-nearby], size, address)) {
      Entry* gap = ++bin.last;
      for (; precedes(gap[-1], size, address); --gap) *gap = gap[-1];
      return gap;
    }
    if (bin.first == bin.entries.get()) make_room(number);
    Entry* const place = first_preceding(bin, size, address);
    if (place - bin.first <= bin.last - place) {
      --bin.first;
      return std::copy(bin.first + 1, place, bin.first);
    }
    ++bin.last;
    std::copy_backward(place, bin.last, bin.last + 1);
    return place;
  }
  static bool precedes(const Entry& entry, Bytes size, Bytes address) {
    return entry.size < size || (entry.size == size && entry.address < address);
  }
  /// There must be one. The search gallops from the bin's end, where it usually stops at once.
  static Entry* first_preceding(const Bin& bin, Bytes size, Bytes address) {
    Entry* high = bin.last;
    std::ptrdiff_t step = 1;
    for (; high - bin.first > step && precedes(high[-step], size, address); step *= 2) {
      high -= step;
    }
    return std::partition_point(
        high - std::min(step, high - bin.first) + 1, high,
        [&](const Entry& entry) { return !precedes(entry, size, address); });
  }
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
  [[nodiscard]] Place first_above(int bin) const {
    const std::uint64_t higher = occupied_ & ~std::uint64_t{1} << bin;
    if (higher == 0) return {};
    const int number = std::countr_zero(higher);
    return {number, (*bins_)[number].last};
  }

  int first_step_;
  std::uint64_t occupied_ = 0;
  std::unique_ptr<std::array<Bin, bin_count>> bins_;
};

}  // namespace shardsim::engine
