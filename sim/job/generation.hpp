// Generation without a tape for every token. A token's pass differs from the one before only in the
// length of the KV cache, so the tokens are cut into stretches, and the middle one of each is run
// in place of all.
#pragma once

#include <vector>

#include "sim/job/replay.hpp"

namespace shardsim::job {

struct Stretch {
  std::size_t tape = 0;
  Count passes = 0;
};

/// The fewest stretches that keep the time within 0.5% of running every token.
inline constexpr Count usual_stretches = 16;

/// Whether a generation is long enough to be cut into stretches. An encoder-decoder's never is.
bool is_sampled(const model::Facts& facts, Count new_tokens);

/// The passes after the prompt's, for `settings.new_tokens` in all. There are at least `stretches`,
/// and more where tensors outgrow the allocator's segments sooner, up to `most_stretches`.
std::vector<Stretch> trace_stretches(Replay& model, model::TraceSettings settings, Count stretches,
                                     Count most_stretches);

struct SampledGeneration {
  std::size_t prompt = 0;  ///< The tape of the prompt's pass.
  std::vector<Stretch> rest;
};

/// For `mode: generate`.
SampledGeneration trace_generation(Replay& model, const model::TraceSettings& settings);

}  // namespace shardsim::job
