#include "sim/cost/segment.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace shardsim::cost {
namespace {

using topology::Direction;
using topology::Link;
using topology::LinkKind;
using topology::NodeRange;
using topology::Path;
using topology::Route;

constexpr std::uint64_t bit(int gpu) { return std::uint64_t{1} << gpu; }

/// Searches the direct NVLinks for a ring through given GPUs.
class RingSearch {
 public:
  RingSearch(const std::vector<Link>& links, std::uint64_t members)
      : members_(members), peers_(topology::max_node_gpus) {
    for (const Link& link : links) {
      if (link.peer >= 0) peers_[link.index] |= bit(link.peer);
    }
  }

  /// Whether some ring through all the members takes the link.
  bool uses(const Link& link) {
    if (link.peer < 0 || (members_ & bit(link.index)) == 0 || (members_ & bit(link.peer)) == 0)
      return false;
    budget_ = 10'000;
    return closes(link.peer, link.index, members_ & ~bit(link.index) & ~bit(link.peer));
  }

 private:
  bool closes(int at, int start, std::uint64_t left) {
    if (left == 0) return (peers_[at] & bit(start)) != 0;
    for (std::uint64_t next = peers_[at] & left; next != 0 && --budget_ > 0; next &= next - 1) {
      const int gpu = std::countr_zero(next);
      if (closes(gpu, start, left & ~bit(gpu))) return true;
    }
    return false;
  }

  std::uint64_t members_;
  std::vector<std::uint64_t> peers_;
  int budget_ = 0;
};

/// Rings over direct NVLinks use every link that lies on one, in proportion to its rate. False if
/// there is no such ring.
bool add_mesh_rings(Traffic& traffic, const NodeRange& node, std::uint64_t members) {
  const std::vector<Link>& links = node.graph.links();
  RingSearch search(links, members);
  std::vector<int> used;
  std::vector<double> outgoing(topology::max_node_gpus);
  for (int id = 0; id < static_cast<int>(links.size()); ++id) {
    if (!search.uses(links[id])) continue;
    used.push_back(id);
    outgoing[links[id].index] += static_cast<double>(links[id].rate);
  }
  for (const int id : used) {
    const Link& link = links[id];
    add_route(traffic, node, {Path::nvlink, {id}},
              static_cast<double>(link.rate) / std::max(outgoing[link.index], outgoing[link.peer]));
  }
  return !used.empty();
}

/// Visits the nearest GPU next, and runs half of the channels each way. Gives the worst hop.
Path add_nearest_ring(Traffic& traffic, const NodeRange& node, std::vector<int> order) {
  Path worst = Path::nvlink;
  for (auto at = order.begin(); at != order.end(); ++at) {
    const auto distance = [&](int gpu) {
      const Route route = node.graph.between(*at, gpu);
      return std::pair(route.path, route.links.size());
    };
    const auto nearest = std::min_element(at + 1, order.end(),
                                          [&](int a, int b) { return distance(a) < distance(b); });
    if (nearest != order.end()) std::rotate(at + 1, nearest, nearest + 1);
    const int next = at + 1 == order.end() ? order.front() : at[1];
    const Route route = node.graph.between(*at, next);
    add_route(traffic, node, route, 0.5);
    add_route(traffic, node, node.graph.between(next, *at), 0.5);
    worst = std::max(worst, route.path);
  }
  return worst;
}

void add_ports(Traffic& traffic, const NodeRange& node, const std::vector<int>& gpus,
               double share) {
  for (const int gpu : gpus) {
    add_route(
        traffic, node,
        {Path::nvlink, {node.graph.port(gpu, Direction::out), node.graph.port(gpu, Direction::in)}},
        share);
  }
}

}  // namespace

void add_route(Traffic& traffic, const NodeRange& node, const Route& route, double share) {
  const topology::Constants& constants = node.constants;
  const double on_pcie =
      route.path == Path::staged ? constants.staged_efficiency : constants.pcie_p2p_efficiency;
  for (const int link : route.links) {
    const LinkKind kind = node.graph.links()[link].kind;
    double efficiency = 1;
    if (kind == LinkKind::nvlink) efficiency = constants.nvlink_efficiency;
    if (kind == LinkKind::gpu || kind == LinkKind::pcie_switch) efficiency = on_pcie;
    traffic[link] += share / efficiency;
  }
}

Path add_network(Traffic& traffic, const NodeRange& node, int gpu, Direction direction,
                 double share) {
  const std::vector<int> nics = node.graph.nearest_nics(gpu);
  Path path = Path::direct;
  for (const int nic : nics) {
    // A NIC moves data by DMA, which fills PCIe as a copy does.
    const Route route = node.graph.gpu_to_nic(gpu, nic, direction);
    for (const int link : route.links) traffic[link] += share / static_cast<double>(nics.size());
    path = route.path;
  }
  return path;
}

double saturating_rate(const Traffic& traffic, const NodeRange& node) {
  double rate = std::numeric_limits<double>::max();
  for (std::size_t link = 0; link < traffic.size(); ++link) {
    if (traffic[link] > 0)
      rate = std::min(rate, static_cast<double>(node.graph.links()[link].rate) / traffic[link]);
  }
  return rate;
}

Segment::Segment(const topology::Placement& placement, int node_type, std::uint64_t gpu_mask)
    : type(node_type), switched(placement.type(type).nvswitch && placement.type(type).p2p) {
  const NodeRange& node = placement.range(type);
  for (std::uint64_t left = gpu_mask; left != 0; left &= left - 1)
    gpus.push_back(std::countr_zero(left));
  ring.resize(node.graph.links().size());
  if (switched) {
    add_ports(ring, node, gpus, 1);
  } else if (gpus.size() > 1 &&
             !(placement.type(type).has_nvlink() && add_mesh_rings(ring, node, gpu_mask))) {
    ring_path = add_nearest_ring(ring, node, gpus);
  }

  gates.resize(ring.size());
  if (placement.nodes() == 1 || placement.type(type).nics.empty()) return;
  // Rings enter and leave by the members that reach a NIC directly, if there are any.
  std::vector<int> doors = gpus;
  std::erase_if(doors, [&](int gpu) {
    return node.graph.gpu_to_nic(gpu, node.graph.nearest_nics(gpu).front(), Direction::out).path ==
           Path::staged;
  });
  if (doors.empty()) doors = gpus;
  for (const int gpu : doors) {
    for (const Direction direction : {Direction::out, Direction::in}) {
      network_path =
          add_network(gates, node, gpu, direction, 1.0 / static_cast<double>(doors.size()));
    }
  }
}

Traffic Segment::exchange(const topology::Placement& placement) const {
  const NodeRange& node = placement.range(type);
  Traffic traffic(ring.size());
  for (const int from : gpus) {
    for (const int to : gpus) {
      if (from != to) add_route(traffic, node, node.graph.between(from, to), 1);
    }
  }
  return traffic;
}

Traffic Segment::scatter(const topology::Placement& placement) const {
  Traffic traffic(ring.size());
  for (const int gpu : gpus) {
    for (const Direction direction : {Direction::out, Direction::in}) {
      add_network(traffic, placement.range(type), gpu, direction, 1);
    }
  }
  return traffic;
}

}  // namespace shardsim::cost
