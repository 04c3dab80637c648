#pragma once

#include "sim/model/autograd/blueprint.hpp"

namespace shardsim::model {

/// Refuses a workload or a layout that the built model cannot run, naming the nearest that it can,
/// and adds a warning for each setting that has no effect on it.
void check_settings(Blueprint& blueprint);

}  // namespace shardsim::model
