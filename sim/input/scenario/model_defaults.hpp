// What a scenario takes from its model, once the workload is known.
#pragma once

#include "sim/base/library.hpp"
#include "sim/scenario/scenario.hpp"

namespace shardsim {

/// Takes `workload.quantize` from the config, and finds the traced graph of a model that is not
/// built in. The first use of such a model runs the tracer.
void complete_model(Scenario& scenario, const Library& library);

}  // namespace shardsim
