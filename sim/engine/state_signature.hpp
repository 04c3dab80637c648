// The state of a simulation as a list of numbers, which Recurrence compares to find a period.
#pragma once

#include <algorithm>
#include <vector>

#include "sim/engine/event_queue.hpp"

namespace shardsim::engine {

/// All that decides the future of a simulation, apart from its loop counters, in a form that does
/// not depend on when it was taken: times count from `now`, and positions from a queue's head.
struct StateSignature {
  Duration now{};
  std::vector<std::int64_t> words;

  template <typename... Parts>
  void add(Parts... parts) {
    (words.push_back(word(parts)), ...);
  }
  /// For a time that matters only while it is in the future.
  [[nodiscard]] Duration pending(Duration time) const { return std::max(time, now); }

 private:
  [[nodiscard]] std::int64_t word(Duration time) const {
    return (time == never ? never : time - now).count();
  }
  template <typename T>
  [[nodiscard]] static std::int64_t word(T* pointer) {
    return reinterpret_cast<std::intptr_t>(pointer);
  }
  template <typename T>
  [[nodiscard]] static std::int64_t word(T value) {
    return static_cast<std::int64_t>(value);
  }
};

}  // namespace shardsim::engine
