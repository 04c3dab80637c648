// The scenario's short `cluster` mapping, laid over a machine.
#pragma once

#include "sim/scenario/scenario.hpp"
#include "sim/topology/machine.hpp"

namespace shardsim::topology {

/// The machine that the scenario names, or the typical one for its GPU, with the scenario's other
/// keys applied and its node counts set. Throws InputError.
Machine machine_of(const Scenario& scenario, const Library& library,
                   std::vector<std::string>& warnings);

/// `given` with what it leaves open taken from the machine that it produced.
ClusterSettings filled_settings(ClusterSettings given, const Machine& machine);

}  // namespace shardsim::topology
