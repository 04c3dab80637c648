// Which of the trials that fit are worth a reader's time.
#pragma once

#include "sim/study/advise/search.hpp"

namespace shardsim::study {

/// The best in the job's framework, the best that leaves the model's code alone, and the best of
/// all; each of them once.
Found leaders_of(const Found& found, const Trial& job);

/// At most `count`, fastest first. They include the fastest and the simplest of those that keep the
/// numerics and the model's code.
Found shortlist(const Found& found, const TrialPtr& job, std::size_t count);

}  // namespace shardsim::study
