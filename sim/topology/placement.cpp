#include "sim/topology/placement.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim::topology {
namespace {

/// The last range whose `start` is at most `value`.
template <typename Number>
int range_holding(const std::vector<NodeRange>& ranges, Number NodeRange::* start, Number value) {
  int type = static_cast<int>(ranges.size()) - 1;
  while (ranges[type].*start > value) --type;
  return type;
}

}  // namespace

Placement::Placement(Machine machine, int ranks, const Library& library, const Where& where)
    : machine_(std::move(machine)) {
  Count gpus = 0;
  for (const NodeType& node : machine_.node_types) {
    Constants constants = constants_for(node.gpu, name_of(machine_.network.kind), library);
    if (node.cpu) scale_for(*node.cpu, constants);
    override_constants(constants, machine_.constants);
    ranges_.push_back({constants, NodeGraph(node, machine_.network.kind, constants), nodes_,
                       static_cast<int>(gpus), link_count_});
    nodes_ += node.count;
    gpus += Count{node.count} * node.gpu_count();
    link_count_ += ranges_.back().graph.links().size() * node.count;
    if (gpus > max_ranks) {
      throw InputError(where, "{} GPUs are more than the limit of {}", gpus, max_ranks);
    }
  }
  ranks_ = ranks > 0 ? ranks : static_cast<int>(gpus);
  check_connected(where);
  add_spine();
  for (const Degraded& degraded : machine_.degraded) degrade(degraded);
}

void Placement::check_connected(const Where& where) const {
  if (nodes_ == 1) return;
  const int domain = machine_.network.nvlink_domain;
  for (const NodeType& node : machine_.node_types) {
    if (domain > 1 && !(node.nvswitch && node.p2p)) {
      throw InputError(where,
                       "the topology is disconnected: NVLink between nodes needs NVSwitch and P2P "
                       "in each; give the nodes those, or another kind of network");
    }
    if (nodes_ > domain && node.nics.empty()) {
      throw InputError(where,
                       "the topology is disconnected: it has {} nodes but a node has no NIC; add "
                       "`nics` to it, or set cluster.network.gbps_per_node",
                       nodes_);
    }
  }
}

void Placement::add_spine() {
  first_uplink_ = link_count_;
  const Fabric& network = machine_.network;
  const bool degraded =
      std::any_of(machine_.degraded.begin(), machine_.degraded.end(),
                  [](const Degraded& link) { return link.kind == LinkKind::leaf; });
  if (network.nodes_per_leaf == 0 || nodes_ <= network.nvlink_domain) return;
  if (network.oversubscription <= 1 && !degraded) return;
  for (const NodeType& node : machine_.node_types) {
    if (network.rails) rails_ = std::max(rails_, static_cast<int>(node.nics.size()));
  }
  link_count_ += 2 * ceil_div(nodes_, network.nodes_per_leaf) * rails_;
}

void Placement::degrade(const Degraded& degraded) {
  if (degraded.node >= nodes_) return;  // The job does not reach that node.
  std::vector<std::size_t> links;
  if (degraded.kind == LinkKind::leaf) {
    if (machine_.network.nodes_per_leaf == 0) {
      throw InputError(degraded.where, "the network has no leaves; give it `nodes_per_leaf`");
    }
    if (!has_spine()) return;
    for (int rail = 0; rail < rails_; ++rail) {
      if (degraded.index.value_or(rail) != rail) continue;
      links.push_back(uplink(degraded.node, rail, Direction::out));
      links.push_back(uplink(degraded.node, rail, Direction::in));
    }
  } else {
    const int type = type_of_node(degraded.node);
    std::size_t id = first_link(type, degraded.node);
    for (const Link& link : ranges_[type].graph.links()) {
      const int wanted = degraded.index.value_or(link.index);
      if (link.kind == degraded.kind && (link.index == wanted || link.peer == wanted)) {
        links.push_back(id);
      }
      ++id;
    }
  }
  if (links.empty()) {
    throw InputError(degraded.where, "node {} has no {} link {}; they are numbered from 0",
                     degraded.node, name_of(degraded.kind), degraded.index.value_or(0));
  }
  for (const std::size_t link : links)
    degraded_.try_emplace(link, 1).first->second *= degraded.factor;
}

Seat Placement::seat(int rank) const {
  const int type = range_holding(ranges_, &NodeRange::first_rank, rank);
  const int offset = rank - ranges_[type].first_rank, gpus = this->type(type).gpu_count();
  return {type, ranges_[type].first_node + offset / gpus, offset % gpus};
}

int Placement::type_of_node(int node) const {
  return range_holding(ranges_, &NodeRange::first_node, node);
}

std::size_t Placement::first_link(int type, int node) const {
  const NodeRange& range = ranges_[type];
  return range.first_link + range.graph.links().size() * (node - range.first_node);
}

std::size_t Placement::uplink(int node, int nic, Direction direction) const {
  return first_uplink_ + 2 * static_cast<std::size_t>(leaf(node) * rails_ + nic % rails_) +
         static_cast<std::size_t>(direction);
}

Rate Placement::healthy_rate(std::size_t link) const {
  if (link < first_uplink_) {
    const NodeRange& range = ranges_[range_holding(ranges_, &NodeRange::first_link, link)];
    return range.graph.links()[(link - range.first_link) % range.graph.links().size()].rate;
  }
  // A leaf is built for a full set of nodes like its first.
  const Fabric& network = machine_.network;
  const int node = static_cast<int>((link - first_uplink_) / 2 / rails_) * network.nodes_per_leaf;
  double node_rate = 0;
  for (const Link& nic : ranges_[type_of_node(node)].graph.links()) {
    if (nic.kind == LinkKind::nic) node_rate += static_cast<double>(nic.rate) / 2;
  }
  return std::llround(node_rate * network.nodes_per_leaf / rails_ / network.oversubscription);
}

Rate Placement::link_rate(std::size_t link) const {
  Rate rate = healthy_rate(link);
  if (const auto found = degraded_.find(link); found != degraded_.end()) {
    rate = std::llround(static_cast<double>(rate) * found->second);
  }
  return std::max<Rate>(rate, 1);
}

}  // namespace shardsim::topology
