// Where every rank and link of a cluster is. Each node type is held once; the rest is arithmetic.
#pragma once

#include <map>
#include <vector>

#include "sim/topology/node_graph.hpp"

namespace shardsim::topology {

/// The consecutive nodes of one type.
struct NodeRange {
  Constants constants;
  NodeGraph graph;
  int first_node = 0, first_rank = 0;
  std::size_t first_link = 0;
};

struct Seat {
  int type = 0, node = 0, gpu = 0;
};

class Placement {
 public:
  /// `ranks` may leave the last node partly idle; 0 takes every GPU. Throws InputError at `where`.
  Placement(Machine machine, int ranks, const Library& library, const Where& where);

  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] const NodeType& type(int type) const { return machine_.node_types[type]; }
  [[nodiscard]] const NodeRange& range(int type) const { return ranges_[type]; }
  [[nodiscard]] int types() const { return static_cast<int>(ranges_.size()); }
  [[nodiscard]] int ranks() const { return ranks_; }
  [[nodiscard]] int nodes() const { return nodes_; }

  [[nodiscard]] Seat seat(int rank) const;
  [[nodiscard]] int type_of_node(int node) const;
  /// Nodes with the same number reach each other over NVLink.
  [[nodiscard]] int domain(int node) const { return node / machine_.network.nvlink_domain; }

  [[nodiscard]] std::size_t link_count() const { return link_count_; }
  [[nodiscard]] Rate link_rate(std::size_t link) const;
  /// The number of the node's first link, which its NodeGraph's indices are added to.
  [[nodiscard]] std::size_t first_link(int type, int node) const;

  /// Whether the leaves' uplinks can be a bottleneck. They are links only then.
  [[nodiscard]] bool has_spine() const { return link_count_ > first_uplink_; }
  [[nodiscard]] int leaf(int node) const { return node / machine_.network.nodes_per_leaf; }
  /// The uplink above a node's NIC.
  [[nodiscard]] std::size_t uplink(int node, int nic, Direction direction) const;

 private:
  void check_connected(const Where& where) const;
  void add_spine();
  void degrade(const Degraded& degraded);
  [[nodiscard]] Rate healthy_rate(std::size_t link) const;

  Machine machine_;
  std::vector<NodeRange> ranges_;
  int ranks_ = 0, nodes_ = 0, rails_ = 1;
  std::size_t first_uplink_ = 0, link_count_ = 0;
  std::map<std::size_t, double> degraded_;
};

}  // namespace shardsim::topology
