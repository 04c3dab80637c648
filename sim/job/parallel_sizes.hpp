// Checks that the parallel sizes divide the ranks and the batch.
#pragma once

#include <string_view>

#include "sim/job/platform.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

/// Checks `tp`, `cp`, `pp` and `ep` against the world size, and derives `grad_accum` from a global
/// batch. The error for an impossible size names the nearest possible ones. Whether the sizes
/// divide the model is checked when the model is built.
void resolve_parallel_sizes(Scenario& scenario, const Platform& platform);

/// Throws InputError unless groups of `size`, which `key` asks for, divide `ranks`. `one` is how
/// that key spells a group of one rank.
void check_subgroup(const Scenario& scenario, std::string_view key, int size, int ranks,
                    const char* one = "1");

}  // namespace shardsim::job
