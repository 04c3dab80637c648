// What can be said of an out-of-memory error from who raised it, and from where in the code.
#pragma once

#include "sim/analysis/diagnosis.hpp"

namespace shardsim::analysis {

/// For a message that is not the caching allocator's.
void explain_source(Diagnosis& diagnosis);

/// Says what was running, and puts that place's remedies in place of the general ones.
void add_site(Diagnosis& diagnosis);

const char* name_of(OomMessage::Site site);

}  // namespace shardsim::analysis
