#pragma once

#include "sim/topology/machine.hpp"

namespace shardsim::topology {

/// A topology document that `read_machine` reads back as `machine`.
Value machine_document(const Machine& machine);

}  // namespace shardsim::topology
