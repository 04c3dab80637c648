#pragma once

#include <map>
#include <memory>

#include "sim/cost/costs.hpp"
#include "sim/topology/cluster.hpp"

namespace shardsim::cost {

/// The kernel, collective and host times of `cluster`.
std::unique_ptr<Costs> bind(const topology::Cluster& cluster);

/// The total weight with which a rank set loads each of its links.
std::map<LinkId, std::int64_t> link_weights(Costs& costs, const RankSet& rank_set, Pattern pattern);

/// The time of a transfer that has its links to itself, without its launch or waiting for members.
double seconds_alone(Costs& costs, const RankSet& rank_set, const Transfer& transfer);

}  // namespace shardsim::cost
