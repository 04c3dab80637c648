// Fills in the defaults that depend on the framework or on the size of the cluster.
#pragma once

#include <string_view>

#include "sim/job/platform.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim::job {

/// Returns `scenario`, whose framework is set, with `grad_accum`, `no_sync`, `reduce_dtype`,
/// `load_dtype` and `optimizer_impl` filled in. Adds warnings, and throws InputError for an
/// impossible layout and for settings that the framework would reject.
Scenario resolve_defaults(Scenario scenario, const Platform& platform);

/// Warns that `key` has no effect without `needs`, if it is `idle` and the user wrote it. Imported
/// keys get no warning, because other tools' files are full of settings that those tools ignore.
void warn_if_idle(Scenario& scenario, bool idle, std::string_view key, std::string_view needs);

/// For a framework that reduces gradients once a step whatever `no_sync` says.
void always_reduce_once(Scenario& scenario);

}  // namespace shardsim::job
