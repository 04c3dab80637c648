// After `tensor.record_stream(s)`, PyTorch reuses a freed block only once stream `s` has finished
// the work that was queued on it at the time of the free. This file holds such blocks until then.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "sim/engine/streams.hpp"

namespace shardsim::engine {

/// Freed blocks that other streams may still be using: insert_events and process_events.
class DeferredFrees {
 public:
  /// Holds `block` until all that is now queued on `users` is done.
  void hold(std::int64_t block, StreamSet users, Streams& streams) {
    for (StreamSet rest = users; rest != 0; rest &= rest - 1) {
      const Mark mark = streams.mark(first_of(rest));
      queues_[index(mark.stream)].push({mark.position, block, std::has_single_bit(users)});
    }
    if (!std::has_single_bit(users)) shared_.push_back({block, std::popcount(users)});
    waiting_ |= users;
  }

  /// Calls release(block) for each block that no stream holds any more, given reached(mark).
  template <typename Reached, typename Release>
  void collect(Reached reached, Release release) {
    for (StreamSet rest = waiting_; rest != 0; rest &= rest - 1) {
      const program::Stream stream = first_of(rest);
      Ring<Held>& queue = queues_[index(stream)];
      for (; !queue.empty() && reached(Mark{stream, queue.front().position}); queue.pop()) {
        if (queue.front().sole || last_holder(queue.front().block)) release(queue.front().block);
      }
      if (queue.empty()) waiting_ &= ~only(stream);
    }
  }

  [[nodiscard]] StreamSet waiting() const { return waiting_; }

  template <typename DescribeBlock>
  void describe(const Streams& streams, StateSignature& state, DescribeBlock describe_block) const {
    for (std::size_t stream = 0; stream < queues_.size(); ++stream) {
      const Ring<Held>& queue = queues_[stream];
      state.add(queue.tail() - queue.head());
      for (std::int64_t entry = queue.head(); entry < queue.tail(); ++entry) {
        streams.describe({program::Stream(stream), queue[entry].position}, state);
        describe_block(queue[entry].block);
      }
    }
  }

 private:
  struct Held {
    std::int64_t position = 0, block = 0;
    bool sole = true;
  };
  struct Shared {
    std::int64_t block = 0;
    int holders = 0;
  };

  bool last_holder(std::int64_t block) {
    const auto entry = std::find_if(shared_.begin(), shared_.end(),
                                    [&](const Shared& shared) { return shared.block == block; });
    if (--entry->holders > 0) return false;
    shared_.erase(entry);
    return true;
  }

  StreamSet waiting_ = 0;
  std::array<Ring<Held>, program::stream_count> queues_;
  std::vector<Shared> shared_;
};

}  // namespace shardsim::engine
