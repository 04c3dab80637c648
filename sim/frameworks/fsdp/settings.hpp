// The defaults and the advice that FSDP1 and FSDP2 share.
#pragma once

#include "sim/frameworks/common.hpp"

namespace shardsim::frameworks {

/// Resolves `no_sync` and the offload. Throws InputError for offload that FSDP cannot do.
void resolve_fsdp_defaults(Scenario& scenario);

/// The kinds of sharding that are worth trying for the job.
std::vector<OfferedLayout> fsdp_layouts(const LayoutQuery& query);

/// The framework's title with its sharding, as in "FSDP2 hybrid".
std::string fsdp_title(const ParallelLayout& layout);

/// The remedy for a job that gathers the whole model at once.
Remedy wrap_each_layer(const Scenario& scenario);

/// A reference is sharded like the policy, and so is a teacher unless the trainer leaves it whole.
void place_frozen_under_fsdp(Scenario& scenario);

}  // namespace shardsim::frameworks
