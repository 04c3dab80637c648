#pragma once

#include <memory>

#include "sim/cost/costs.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::cost {

/// The kernel, collective and host times of `cluster`.
std::unique_ptr<Costs> bind(const topology::Cluster& cluster);

}  // namespace shardsim::cost
