// How the members of a communicator that share a node load its links. NCCL spreads a collective
// over many rings that enter, cross and leave the node in different ways; these are their means,
// which keeps the loads as symmetric as the hardware.
#pragma once

#include <cstdint>
#include <vector>

#include "sim/topology/placement.hpp"

namespace shardsim::cost {

/// The bytes on each link of a node for one byte of payload, by the link's index in the node.
using Traffic = std::vector<double>;

/// Adds `share` of the payload on `route`, inflated by what NCCL fails to reach on such a path.
void add_route(Traffic& traffic, const topology::NodeRange& node, const topology::Route& route,
               double share);

/// Adds `share` of the payload between `gpu` and the network, spread over its nearest NICs.
/// Gives the path that it takes.
topology::Path add_network(Traffic& traffic, const topology::NodeRange& node, int gpu,
                           topology::Direction direction, double share);

/// The payload rate at which the busiest link is full.
double saturating_rate(const Traffic& traffic, const topology::NodeRange& node);

struct Segment {
  Segment(const topology::Placement& placement, int node_type, std::uint64_t gpu_mask);

  /// Every member sends one byte to every other.
  [[nodiscard]] Traffic exchange(const topology::Placement& placement) const;
  /// Every member sends one byte to the network and receives one.
  [[nodiscard]] Traffic scatter(const topology::Placement& placement) const;

  int type;
  std::vector<int> gpus;
  bool switched;  ///< Whether the members meet in an NVSwitch.
  Traffic ring;   ///< One byte goes round all the members.
  Traffic gates;  ///< One byte enters the node and one leaves it.
  topology::Path ring_path = topology::Path::nvlink;  ///< The worst hop.
  topology::Path network_path = topology::Path::direct;
};

}  // namespace shardsim::cost
