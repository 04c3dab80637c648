// The free blocks of one pool, in the order of BlockComparatorSize: by size, then by address.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

#include "sim/base/ids.hpp"
#include "sim/base/units.hpp"

namespace shardsim::engine {

enum class Chunk : std::uint32_t {};

/// Sizes fall into bins, four to an octave, and each bin is kept in descending order. A job mostly
/// takes and returns the first block of a bin, which moves no other.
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
    if (bins_.empty() || bins_[number].size() == bins_[number].capacity()) [[unlikely]]
      make_room(number);
    Bin& bin = bins_[number];
    occupied_ |= std::uint64_t{1} << number;
    Entry* place = &bin.emplace_back(Entry{size, address, chunk});
    if (place == bin.data() || !precedes(place[-1], size, address)) return;
    do {
      *place = place[-1];
    } while (--place != bin.data() && precedes(place[-1], size, address));
    *place = {size, address, chunk};
  }

  void erase(Bytes size, Chunk chunk) {
    const int number = bin_of(size);
    const Entry* entry = &bins_[number].back();
    while (entry->chunk != chunk) --entry;
    erase({number, entry});
  }

  /// Where an entry is, until the list changes. Past the end, `entry` is null.
  struct Place {
    int bin = 0;
    const Entry* entry = nullptr;
  };

  void erase(Place place) {
    Bin& bin = bins_[place.bin];
    if (place.entry == &bin.back()) {
      bin.pop_back();
    } else {
      bin.erase(bin.begin() + (place.entry - bin.data()));
    }
    occupied_ ^= std::uint64_t{bin.empty()} << place.bin;
  }

  [[nodiscard]] Place first_at_least(Bytes size) const {
    const int number = bin_of(size);
    if ((occupied_ >> number & 1) == 0 || bins_[number].front().size < size) {
      return first_above(number);
    }
    const Bin& bin = bins_[number];
    if (bin.back().size >= size) return {number, &bin.back()};
    const auto fits = [&](const Entry& entry) { return entry.size >= size; };
    return {number, &std::partition_point(bin.begin(), bin.end(), fits)[-1]};
  }

  [[nodiscard]] Place after(Place place) const {
    if (place.entry == bins_[place.bin].data()) return first_above(place.bin);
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
  using Bin = std::vector<Entry>;
  static constexpr int bin_count = 64;

  [[gnu::noinline]] void make_room(int bin) {
    bins_.resize(bin_count);
    bins_[bin].reserve(std::max<std::size_t>(4, 4 * bins_[bin].size()));
  }
  static bool precedes(const Entry& entry, Bytes size, Bytes address) {
    return entry.size < size || (entry.size == size && entry.address < address);
  }
  /// The position of the leading bit, and the two bits after it.
  static int step_of(Bytes size) {
    const int shift = 61 - std::countl_zero(std::uint64_t(size) | 4);
    return 4 * shift + int(size >> shift);
  }
  [[nodiscard]] int bin_of(Bytes size) const {
    return std::clamp(step_of(size) - first_step_, 0, bin_count - 1);
  }
  [[nodiscard]] Place first_above(int bin) const {
    const std::uint64_t higher = occupied_ & ~std::uint64_t{1} << bin;
    if (higher == 0) return {};
    const int number = std::countr_zero(higher);
    return {number, &bins_[number].back()};
  }

  int first_step_;
  std::uint64_t occupied_ = 0;
  std::vector<Bin> bins_;
};

}  // namespace shardsim::engine
