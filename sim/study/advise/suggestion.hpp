// From a trial to what the user reads.
#pragma once

#include "sim/study/advise/advise.hpp"
#include "sim/study/advise/trials.hpp"

namespace shardsim::study {

/// `baseline` is the job before the trial's changes.
Suggestion suggestion_of(const BaselineJob& baseline, const Trial& trial);

/// `settings` with what else the trial changes, so that `--set` gives the same job.
Value::Map with_side_effects(Value::Map settings, const Trial& trial);

}  // namespace shardsim::study
