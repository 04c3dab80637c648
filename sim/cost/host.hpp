// Transfers of one rank: copies, disk traffic and work on the host's cores.
#pragma once

#include "sim/cost/collectives.hpp"
#include "sim/cost/segment.hpp"

namespace shardsim::cost {

/// The flow of a transfer that is neither a collective nor a send.
Flow host_flow(TransferKind kind);

Traffic host_traffic(const topology::Placement& placement, int type, int gpu, Flow flow);

/// `rate` is that at which the transfer's busiest link is full.
Plan plan_host(const Transfer& transfer, double rate, const topology::Constants& constants);

}  // namespace shardsim::cost
