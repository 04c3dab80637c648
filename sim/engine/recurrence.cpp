#include "sim/engine/recurrence.hpp"

#include <algorithm>
#include <limits>

namespace shardsim::engine {
namespace {

constexpr std::size_t max_sightings = 32, max_words = 1 << 21;
/// Instructions run between two snapshots, per word of one; it bounds the cost of looking.
constexpr Count words_per_instruction = 2;

/// How many more times the ranks can advance through their loops as they did since `before`.
Count periods_left(const std::vector<Rank::Progress>& before,
                   const std::vector<Rank::Progress>& after) {
  constexpr Count unbounded = std::numeric_limits<Count>::max();
  Count periods = unbounded;
  for (std::size_t rank = 0; rank < before.size(); ++rank) {
    for (std::size_t depth = 0; depth < before[rank].loops.size(); ++depth) {
      const Rank::Loop was = before[rank].loops[depth], is = after[rank].loops[depth];
      if (was.left == is.left) continue;
      if (was.entry != is.entry) return 0;
      periods = std::min<Count>(periods, is.left / (was.left - is.left));
    }
  }
  return periods == unbounded ? 0 : periods;
}

}  // namespace

Duration Recurrence::skip(Duration now, const std::vector<std::unique_ptr<Rank>>& ranks,
                          const Flows& flows) {
  Count ops = 0;
  for (const auto& rank : ranks) ops += rank->ops();
  if (ops < next_look_) return {};

  PastState seen;
  seen.state.now = now;
  if (!history_.empty()) seen.state.words.reserve(history_.front().state.words.size());
  flows.describe(seen.state);
  for (const auto& rank : ranks) {
    rank->describe(seen.state);
    seen.progress.push_back(rank->progress());
  }
  const std::size_t words = seen.state.words.size();
  next_look_ = ops + Count(words) / words_per_instruction;

  for (const PastState& earlier : history_) {
    if (earlier.state.words != seen.state.words) continue;
    const Duration period = now - earlier.state.now;
    Count periods = std::min(periods_left(earlier.progress, seen.progress), horizon / period + 1);
    for (std::size_t rank = 0; rank < ranks.size(); ++rank)
      periods = std::min(periods, ranks[rank]->periods_until_event(earlier.progress[rank]));
    if (periods == 0) continue;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      ranks[rank]->skip(earlier.progress[rank], periods, now, periods * period);
    }
    forget();
    return periods * period;
  }
  history_.push_front(std::move(seen));
  history_.resize(std::min({history_.size(), max_sightings, max_words / words + 1}));
  return {};
}

}  // namespace shardsim::engine
