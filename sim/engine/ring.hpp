#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace shardsim::engine {

/// A queue whose items keep their positions: the first ever pushed is at 0.
template <typename Item>
class Ring {
 public:
  [[nodiscard]] std::int64_t head() const { return head_; }
  [[nodiscard]] std::int64_t tail() const { return tail_; }
  [[nodiscard]] bool empty() const { return head_ == tail_; }

  Item& operator[](std::int64_t position) { return items_[position & mask_]; }
  const Item& operator[](std::int64_t position) const { return items_[position & mask_]; }
  Item& front() { return (*this)[head_]; }
  [[nodiscard]] const Item& front() const { return (*this)[head_]; }

  void push(const Item& item) {
    if (tail_ - head_ > mask_) [[unlikely]]
      grow();
    (*this)[tail_++] = item;
  }
  void pop() { ++head_; }
  void pop_until(std::int64_t position) { head_ = position; }

 private:
  [[gnu::noinline]] void grow() {
    std::vector<Item> larger(std::max<std::size_t>(8, 2 * items_.size()));
    const auto mask = std::int64_t(larger.size()) - 1;
    for (std::int64_t position = head_; position < tail_; ++position) {
      larger[position & mask] = (*this)[position];
    }
    items_.swap(larger);
    mask_ = mask;
  }

  std::vector<Item> items_;
  std::int64_t mask_ = -1, head_ = 0, tail_ = 0;
};

}  // namespace shardsim::engine
