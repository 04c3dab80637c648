// The queue of the event loop: which rank or channel acts next, and when.
#pragma once

#include <vector>

#include "sim/base/units.hpp"

namespace shardsim::engine {

inline constexpr Duration never = Duration::max();
/// The longest job that the clock holds with room to spare: 40 days.
inline constexpr Duration horizon = std::chrono::hours(40 * 24);

/// The next time at which each of a fixed set of actors is due: a binary heap that knows where its
/// entries are. Ties come out in no particular order, so callers take all of them before acting.
class EventQueue {
 public:
  explicit EventQueue(std::size_t actors) : place_(actors, absent) {}

  [[nodiscard]] Duration next() const { return heap_.empty() ? never : heap_.front().time; }
  [[nodiscard]] Duration due(std::uint32_t actor) const {
    return place_[actor] == absent ? never : heap_[place_[actor]].time;
  }

  /// Visits the actors that are due at `time`, which is not after `next()`, and leaves them in.
  template <typename Visit>
  void each_due(Duration time, Visit visit, std::size_t place = 0) const {
    for (; place < heap_.size() && heap_[place].time == time; place = 2 * place + 1) {
      visit(heap_[place].actor);
      if (2 * place + 2 < heap_.size() && heap_[2 * place + 2].time == time) {
        each_due(time, visit, 2 * place + 2);
      }
    }
  }

  std::uint32_t pop() {
    const std::uint32_t actor = heap_.front().actor;
    set(actor, never);
    return actor;
  }

  void set(std::uint32_t actor, Duration time) {
    const std::uint32_t place = place_[actor];
    if (time != never) {
      if (place == absent) heap_.emplace_back();
      sift(place == absent ? heap_.size() - 1 : place, {time, actor});
    } else if (place != absent) {
      place_[actor] = absent;
      const Entry last = heap_.back();
      heap_.pop_back();
      if (place < heap_.size()) sift(place, last);
    }
  }

 private:
  struct Entry {
    Duration time{};
    std::uint32_t actor = 0;
  };
  static constexpr std::uint32_t absent = ~std::uint32_t{0};

  void put(std::size_t place, Entry entry) {
    heap_[place] = entry;
    place_[entry.actor] = std::uint32_t(place);
  }

  void sift(std::size_t place, Entry entry) {
    for (; place > 0 && entry.time < heap_[(place - 1) / 2].time; place = (place - 1) / 2) {
      put(place, heap_[(place - 1) / 2]);
    }
    for (std::size_t child = 2 * place + 1; child < heap_.size(); child = 2 * place + 1) {
      if (child + 1 < heap_.size()) child += std::size_t{heap_[child + 1].time < heap_[child].time};
      if (heap_[child].time >= entry.time) break;
      put(place, heap_[child]);
      place = child;
    }
    put(place, entry);
  }

  std::vector<Entry> heap_;
  std::vector<std::uint32_t> place_;
};

}  // namespace shardsim::engine
