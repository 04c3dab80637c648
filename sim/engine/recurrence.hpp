// Skipping ahead. A simulation is deterministic, so once its whole state recurs inside a loop, it
// goes on recurring until some rank's loop runs out.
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
  Duration skip(Duration now, const std::vector<std::unique_ptr<Rank>>& ranks,
                const Network& network);
  void forget() { history_.clear(); }

 private:
  struct Sighting {
    Snapshot state;
    std::vector<Rank::Progress> progress;
  };

  std::deque<Sighting> history_;  ///< The latest first.
  Count next_look_ = 0;           ///< In instructions run.
};

}  // namespace shardsim::engine
