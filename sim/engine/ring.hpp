#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

namespace shardsim::engine {

/// A queue whose items keep their positions: the first ever pushed is at 0.
template <typename Item>
class Ring {
 public:
  [[nodiscard]] std::int64_t head() const { return head_; }
  [[nodiscard]] std::int64_t tail() const { return tail_; }
  [[nodiscard]] bool empty() const { return head_ == tail_; }

  Item& operator[](std::int64_t position) { return items_[place(position, capacity_)]; }
  const Item& operator[](std::int64_t position) const { return items_[place(position, capacity_)]; }
  Item& front() { return (*this)[head_]; }
  [[nodiscard]] const Item& front() const { return (*this)[head_]; }

  void push(const Item& item) {
    if (tail_ - head_ == capacity_) [[unlikely]]
      grow();
    if (empty()) origin_ = std::uint32_t(tail_);  // A short queue stays in the same cache lines.
    (*this)[tail_++] = item;
  }
  void pop() { ++head_; }
  void pop_until(std::int64_t position) { head_ = position; }

 private:
  using Items = std::unique_ptr<Item[]>;

  [[nodiscard]] std::uint32_t place(std::int64_t position, std::uint32_t capacity) const {
    return (std::uint32_t(position) - origin_) & (capacity - 1);
  }
  [[gnu::noinline]] void grow() {
    const std::uint32_t capacity = std::max(8U, 2 * capacity_);
    Items larger = std::make_unique<Item[]>(capacity);
    for (std::int64_t position = head_; position < tail_; ++position) {
      larger[place(position, capacity)] = (*this)[position];
    }
    items_.swap(larger);
    capacity_ = capacity;
  }

  std::int64_t head_ = 0, tail_ = 0;
  Items items_;
  std::uint32_t capacity_ = 0, origin_ = 0;
};

}  // namespace shardsim::engine
