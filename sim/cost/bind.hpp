#pragma once

#include <memory>

#include "sim/cost/costs.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::cost {

/// The kernel, collective and host times of `cluster`.
std::unique_ptr<Costs> bind(const topology::Cluster& cluster);

/// The time of a transfer that has its links to itself, without its launch.
double seconds_alone(Costs& costs, const RankSet& rank_set, const Transfer& transfer);

}  // namespace shardsim::cost
