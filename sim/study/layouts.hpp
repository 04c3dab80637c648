// The ways to spread a job over its GPUs that `advise` and `plan` choose among.
#pragma once

#include <string>
#include <vector>

#include "sim/analysis/simulate.hpp"

namespace shardsim::study {

/// Every key that the layout decides, with the options that nobody would run it without.
Value::Map settings_of(const ParallelLayout& layout);
/// The layout's name in a report: "ZeRO-3, optimizer on CPU", "Megatron, TP 8, PP 4".
std::string describe(const ParallelLayout& layout);
/// What to do to get from `before` to `after`: "switch to FSDP2", "stop offloading".
std::string describe_change(const ParallelLayout& before, const ParallelLayout& after);
/// Whether that takes changes to the model's code, and not only to its configuration.
bool needs_rewrite(const ParallelLayout& before, const ParallelLayout& after);

/// The layouts that the frameworks offer for the job on its cluster, in order of `Preference`.
/// The simulator may still refuse some of them.
std::vector<ParallelLayout> candidate_layouts(const analysis::Setup& setup);

/// The samples in a step of a resolved scenario.
Count global_batch_of(const analysis::Setup& setup);

/// Divisors of `samples` from 1 to `samples`, each at least half as large again as the last.
std::vector<Count> micro_batch_sizes(Count samples);

}  // namespace shardsim::study
