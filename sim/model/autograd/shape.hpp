#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <string>

#include "sim/base/error.hpp"
#include "sim/base/units.hpp"

namespace shardsim::model {

/// Sizes or strides. A negative dimension counts from the end, as in PyTorch.
class Shape {
 public:
  static constexpr int max_rank = 5;

  Shape() = default;
  Shape(std::initializer_list<Count> sizes) {
    for (const Count size : sizes) push_back(size);
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int position(int dim) const { return dim < 0 ? dim + rank_ : dim; }
  Count operator[](int dim) const { return sizes_[position(dim)]; }
  Count& operator[](int dim) { return sizes_[position(dim)]; }

  void push_back(Count size) {
    ensure(rank_ < max_rank, "a tensor has at most five dimensions");
    sizes_[rank_++] = size;
  }
  [[nodiscard]] Shape with(int dim, Count size) const {
    Shape changed = *this;
    changed[dim] = size;
    return changed;
  }
  [[nodiscard]] Shape without(int dim) const;
  /// `size` becomes dimension `dim` of the result.
  [[nodiscard]] Shape inserting(int dim, Count size) const;

  /// Throws InputError when no machine could hold so many.
  [[nodiscard]] Count elements() const {
    Count count = 1;
    for (int dim = 0; dim < rank_; ++dim) count = product(count, sizes_[dim]);
    return count;
  }
  /// "[2, 4096, 128]".
  [[nodiscard]] std::string describe() const;

  bool operator==(const Shape&) const = default;

  /// Of two sizes, or of a size and a count of operations. Throws InputError beyond 2^60.
  static Count product(Count a, Count b) {
    Count result = 0;
    if (__builtin_mul_overflow(a, b, &result) || result > Count{1} << 60) [[unlikely]]
      too_large();
    return result;
  }
  [[noreturn]] static void too_large();

 private:
  std::array<Count, max_rank> sizes_{};
  int rank_ = 0;
};

Shape contiguous_strides(const Shape& shape);
/// Dense strides that order the dimensions as `strides` does, as `empty_like` chooses them.
Shape strides_like(const Shape& shape, const Shape& strides);
/// The strides under which the same memory has the `wanted` shape, if there are any.
std::optional<Shape> view_strides(const Shape& shape, const Shape& strides, const Shape& wanted);
/// NumPy's rule.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace shardsim::model
