// From a trial to what the user reads.
#pragma once

#include "sim/study/advise.hpp"
#include "sim/study/trials.hpp"

namespace shardsim::study {

/// `subject` is the job before the trial's changes.
Suggestion suggestion_of(const Subject& subject, const Trial& trial);

}  // namespace shardsim::study
