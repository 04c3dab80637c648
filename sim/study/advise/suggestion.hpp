// From a trial to what the user reads.
#pragma once

#include "sim/study/advise/advise.hpp"
#include "sim/study/advise/trials.hpp"

namespace shardsim::study {

/// `baseline` is the job before the trial's changes.
Suggestion suggestion_of(const BaselineJob& baseline, const Trial& trial);

}  // namespace shardsim::study
