// The keys that say what a job optimises, which of its weights train, and how much data it has.
#pragma once

#include "sim/base/library.hpp"
#include "sim/scenario/key_visitor.hpp"

namespace shardsim {

void visit_objective(Workload& workload, KeyVisitor& key);

/// Reads the teacher and a file of lengths, and settles the reference. It needs the behaviours.
void complete_objective(Scenario& scenario, const Library& library);

}  // namespace shardsim
