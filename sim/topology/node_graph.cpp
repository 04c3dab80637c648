#include "sim/topology/node_graph.hpp"

#include <algorithm>
#include <cmath>

#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>

namespace shardsim::topology {

struct Edge {
  int link = 0;
};
using Graph = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, Edge>;

struct EdgeList {
  std::vector<std::pair<int, int>> ends;
  std::vector<Edge> edges;

  [[nodiscard]] Graph graph(std::size_t vertices) const {
    return {boost::edges_are_unsorted_multi_pass, ends.begin(), ends.end(), edges.begin(),
            vertices};
  }
};

namespace {

/// The payload rate of PCIe before packet overheads: 8 GT/s a lane in generation 3, at 128b/130b.
double pcie_rate(int generation, int lanes) {
  return std::ldexp(1e9 * 128 / 130, generation - 3) * lanes;
}

}  // namespace

/// Links come in pairs, so that link ^ 1 is the opposite direction.
class NodeGraph::Builder {
 public:
  Builder(NodeGraph& graph, const NodeType& node, const Constants& constants)
      : graph_(graph), node_(node), constants_(constants) {
    graph_.first_nic_ = node.gpu_count();
    graph_.first_place_ = graph_.first_nic_ + static_cast<int>(node.nics.size());
    host_ = graph_.first_place_ + static_cast<int>(node.places.size());
    graph_.is_cpu_.resize(host_ + 2);
    graph_.is_cpu_[host_] = true;
  }

  void add_host() {
    graph_.memory_ =
        add(LinkKind::memory, 0,
            static_cast<double>(node_.memory_bandwidth) * constants_.host_memory_efficiency);
    graph_.cores_ = add(LinkKind::cores, 0, node_.cpu_cores * 1e9);
    graph_.disks_ = add(LinkKind::nvme, 0, static_cast<double>(node_.nvme.read));
    add(LinkKind::nvme, 0, static_cast<double>(node_.nvme.write));
    for (const int place : node_.drives) graph_.drive_vertices_.push_back(vertex(place));
  }

  void add_pcie() {
    // A host that states no generation is taken to match its GPUs.
    const int generation = std::min(node_.pcie_generation, node_.gpu.pcie_generation);
    const auto rate = [&](int lanes) {
      return pcie_rate(generation, lanes) * constants_.pcie_efficiency;
    };
    int sockets = 0, switches = 0;
    for (int id = 0; id < static_cast<int>(node_.places.size()); ++id) {
      const Place& place = node_.places[id];
      if (place.parent == Place::host) {
        graph_.is_cpu_[vertex(id)] = true;
        join(pcie_, vertex(id), host_, LinkKind::socket, sockets++,
             static_cast<double>(node_.socket_bandwidth));
      } else {
        join(pcie_, vertex(id), vertex(place.parent), LinkKind::pcie_switch, switches++,
             rate(place.lanes));
      }
    }
    const double gpu_rate =
        node_.gpu.host_link > 0 ? static_cast<double>(node_.gpu.host_link) : rate(node_.gpu_lanes);
    for (int gpu = 0; gpu < node_.gpu_count(); ++gpu) {
      join(pcie_, gpu, vertex(node_.gpus[gpu]), LinkKind::gpu, gpu, gpu_rate);
    }
    const double nic_rate = std::min({node_.nic_gbps / 8 * 1e9 * constants_.network_efficiency,
                                      constants_.nic_limit_gb_s * 1e9, rate(16)});
    for (int nic = 0; nic < static_cast<int>(node_.nics.size()); ++nic) {
      join(pcie_, vertex(node_.nics[nic]), graph_.first_nic_ + nic, LinkKind::nic, nic, nic_rate);
    }
  }

  void add_nvlink() {
    const auto rate = static_cast<double>(node_.gpu.nvlink);
    std::vector<Link>& links = graph_.links_;
    graph_.ports_ = static_cast<int>(links.size());
    for (int gpu = 0; node_.nvswitch && gpu < node_.gpu_count(); ++gpu) {
      join(nvlink_, gpu, host_ + 1, LinkKind::nvlink, gpu, rate);
    }
    for (const Bond& bond : node_.bonds) {
      const int link = join(nvlink_, bond.a, bond.b, LinkKind::nvlink, bond.a, rate * bond.share);
      links[link].peer = links[link + 1].index = bond.b;
      links[link + 1].peer = bond.a;
    }
  }

  void find_routes() {
    const std::size_t vertices = graph_.is_cpu_.size();
    const Graph pcie = pcie_.graph(vertices), nvlink = nvlink_.graph(vertices);
    graph_.from_host_ = shortest_paths(pcie, host_);
    for (int gpu = 0; gpu < node_.gpu_count(); ++gpu) {
      graph_.over_pcie_.push_back(shortest_paths(pcie, gpu));
      if (node_.has_nvlink()) graph_.over_nvlink_.push_back(shortest_paths(nvlink, gpu));
    }
  }

 private:
  struct StepRecorder : boost::default_bfs_visitor {
    Tree* tree;
    void tree_edge(Graph::edge_descriptor edge, const Graph& graph) const {
      (*tree)[boost::target(edge, graph)] = {static_cast<int>(boost::source(edge, graph)),
                                             graph[edge].link};
    }
  };

  static Tree shortest_paths(const Graph& graph, int source) {
    Tree tree(boost::num_vertices(graph));
    std::vector<boost::default_color_type> colors(tree.size());
    boost::breadth_first_search(graph, source,
                                boost::visitor(StepRecorder{{}, &tree}).color_map(colors.data()));
    return tree;
  }

  [[nodiscard]] int vertex(int place) const {
    return place == Place::host ? host_ : graph_.first_place_ + place;
  }

  int add(LinkKind kind, int index, double rate) {
    graph_.links_.push_back({kind, index, std::max<Rate>(std::llround(rate), 1)});
    return static_cast<int>(graph_.links_.size()) - 1;
  }

  int join(EdgeList& list, int a, int b, LinkKind kind, int index, double rate) {
    const int link = add(kind, index, rate);
    add(kind, index, rate);
    list.ends.insert(list.ends.end(), {{a, b}, {b, a}});
    list.edges.insert(list.edges.end(), {{link}, {link + 1}});
    return link;
  }

  NodeGraph& graph_;
  const NodeType& node_;
  const Constants& constants_;
  int host_ = 0;
  EdgeList pcie_, nvlink_;
};

NodeGraph::NodeGraph(const NodeType& node, Transport network, const Constants& constants)
    : pcie_p2p_(node.p2p && node.gpu.pcie_p2p),
      p2p_across_cpu_(node.p2p_across_cpu),
      gpudirect_(network != Transport::ethernet && node.gpu.pcie_p2p),
      coherent_(node.gpu.host_link > 0) {
  Builder builder(*this, node, constants);
  builder.add_host();
  builder.add_pcie();
  builder.add_nvlink();
  builder.find_routes();
}

std::vector<int> NodeGraph::walk(const Tree& tree, int vertex) {
  std::vector<int> links;
  links.reserve(8);
  for (; tree[vertex].from >= 0; vertex = tree[vertex].from) links.push_back(tree[vertex].link);
  return links;
}

bool NodeGraph::passes_cpu(const Tree& tree, int vertex) const {
  while (vertex >= 0 && !is_cpu_[vertex]) vertex = tree[vertex].from;
  return vertex >= 0;
}

std::vector<int> NodeGraph::climb(int vertex, Direction direction) const {
  std::vector<int> links;
  for (; !is_cpu_[vertex]; vertex = from_host_[vertex].from) {
    links.push_back(from_host_[vertex].link ^ (direction == Direction::out ? 1 : 0));
  }
  return links;
}

Route NodeGraph::reversed(Route route) const {
  for (int& link : route.links) link ^= link == memory_ ? 0 : 1;
  return route;
}

Route NodeGraph::staged(int gpu, int vertex) const {
  Route route{Path::staged, climb(gpu, Direction::out)};
  const std::vector<int> down = climb(vertex, Direction::in);
  route.links.insert(route.links.end(), down.begin(), down.end());
  route.links.insert(route.links.end(), 2, memory_);
  // A device that belongs to no socket is reached over one socket link, which is not a crossing.
  std::vector<int> crossing = walk(over_pcie_[gpu], vertex);
  std::erase_if(crossing, [&](int link) { return links_[link].kind != LinkKind::socket; });
  if (crossing.size() == 2) route.links.insert(route.links.end(), crossing.begin(), crossing.end());
  return route;
}

Route NodeGraph::between(int from, int to) const {
  if (!over_nvlink_.empty()) {
    // Through a switch or one other GPU, but no further (graph/paths.cc, ncclTopoSetPaths).
    std::vector<int> links = walk(over_nvlink_[from], to);
    if (!links.empty() && links.size() <= 2) return {Path::nvlink, std::move(links)};
  }
  if (pcie_p2p_ && (p2p_across_cpu_ || !passes_cpu(over_pcie_[from], to))) {
    return {Path::direct, walk(over_pcie_[from], to)};
  }
  return staged(from, to);
}

Route NodeGraph::gpu_to_host(int gpu, Direction direction) const {
  Route route{Path::direct, climb(gpu, direction)};
  route.links.push_back(memory_);
  return route;
}

Route NodeGraph::drive_to_host(int drive, Direction direction) const {
  Route route;
  if (!drive_vertices_.empty()) route.links = climb(drive_vertices_[drive], direction);
  route.links.insert(route.links.end(), {disks(direction), memory_});
  return route;
}

Route NodeGraph::gpu_to_nic(int gpu, int nic, Direction direction) const {
  const int vertex = first_nic_ + nic;
  // graph/paths.cc, ncclTopoCheckGdr
  const bool direct = gpudirect_ && (coherent_ || !passes_cpu(over_pcie_[gpu], vertex));
  Route route = direct ? Route{Path::direct, walk(over_pcie_[gpu], vertex)} : staged(gpu, vertex);
  return direction == Direction::out ? route : reversed(std::move(route));
}

std::vector<int> NodeGraph::nearest_nics(int gpu) const {
  std::vector<int> nearest;
  std::pair<bool, int> best{true, static_cast<int>(is_cpu_.size())};
  const Tree& tree = over_pcie_[gpu];
  for (int vertex = first_nic_; vertex < first_place_; ++vertex) {
    std::pair distance{passes_cpu(tree, vertex), 0};
    for (int at = vertex; at != gpu; at = tree[at].from) ++distance.second;
    if (distance < best) nearest.clear();
    best = std::min(best, distance);
    if (distance == best) nearest.push_back(vertex - first_nic_);
  }
  return nearest;
}

}  // namespace shardsim::topology
