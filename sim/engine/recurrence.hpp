// Skips the repeats of a loop. A simulation is deterministic, so if its whole state at micro-batch
// 7 equals that at micro-batch 5, it repeats with a period of 2 until the loop ends, and those
// periods can be added up instead of simulated.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "sim/engine/rank.hpp"

namespace shardsim::engine {

class Recurrence {
 public:
  /// Call it between instants. If the state is one that it has seen, takes the ranks through all
  /// the further periods that their loops hold, and gives the time that those would have taken.
  Duration skip(Duration now, const std::vector<std::unique_ptr<Rank>>& ranks, const Flows& flows);
  void forget() { history_.clear(); }

 private:
  struct PastState {
    StateSignature state;
    std::vector<Rank::Progress> progress;
  };

  std::deque<PastState> history_;  ///< The latest first.
  Count next_look_ = 0;            ///< In instructions run.
};

}  // namespace shardsim::engine
