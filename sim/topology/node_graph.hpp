// The links inside one type of node, and the routes over them.
#pragma once

#include <vector>

#include "sim/topology/constants.hpp"
#include "sim/topology/machine.hpp"

namespace shardsim::topology {

/// One direction of a link, at the rate that a bulk transfer achieves on it.
struct Link {
  LinkKind kind{};
  int index = 0;  ///< Of its GPU, switch, socket or NIC.
  Rate rate = 0;
  int peer = -1;  ///< For a direct NVLink, the GPU that it leads to from `index`.
};

/// How data travels, best first.
enum class Path : std::uint8_t {
  nvlink,
  direct,  ///< PCIe peer-to-peer, or GPUDirect RDMA.
  staged   ///< Written to host memory and read from it.
};

enum class Direction : std::uint8_t { out, in };

struct Route {
  Path path = Path::direct;
  std::vector<int> links;  ///< Indices into NodeGraph::links; one that is crossed twice, twice.
};

class NodeGraph {
 public:
  NodeGraph(const NodeType& node, Transport network, const Constants& constants);

  [[nodiscard]] const std::vector<Link>& links() const { return links_; }
  [[nodiscard]] int memory() const { return memory_; }
  /// Its rate counts a nanosecond of one core as a byte.
  [[nodiscard]] int cores() const { return cores_; }
  [[nodiscard]] int disks(Direction direction) const {
    return disks_ + static_cast<int>(direction);
  }
  /// The GPU's link to the NVSwitches.
  [[nodiscard]] int port(int gpu, Direction direction) const {
    return ports_ + 2 * gpu + static_cast<int>(direction);
  }

  /// From one GPU to another, by NCCL's order of transports (transport.cc, selectTransport).
  [[nodiscard]] Route between(int from, int to) const;
  /// Between a GPU, or a drive, and host memory.
  [[nodiscard]] Route gpu_to_host(int gpu, Direction direction) const;
  [[nodiscard]] Route drive_to_host(int drive, Direction direction) const;
  /// Between a GPU and the wire of a NIC.
  [[nodiscard]] Route gpu_to_nic(int gpu, int nic, Direction direction) const;
  /// The NICs that are the fewest links away from the GPU.
  [[nodiscard]] std::vector<int> nearest_nics(int gpu) const;

 private:
  /// The last step of the shortest path to a vertex. Its reverse is the link after it, or before.
  struct Step {
    int from = -1, link = -1;
  };
  using Tree = std::vector<Step>;
  class Builder;

  [[nodiscard]] static std::vector<int> walk(const Tree& tree, int vertex);
  [[nodiscard]] bool passes_cpu(const Tree& tree, int vertex) const;
  [[nodiscard]] std::vector<int> climb(int vertex, Direction direction) const;
  [[nodiscard]] Route staged(int gpu, int vertex) const;
  [[nodiscard]] Route reversed(Route route) const;

  std::vector<Link> links_;
  int memory_ = 0, cores_ = 0, disks_ = 0, ports_ = 0;
  // Vertices: the GPUs, the NICs, the places, the socket interconnect and the NVSwitch.
  int first_nic_ = 0, first_place_ = 0;
  std::vector<int> drive_vertices_;
  std::vector<bool> is_cpu_;
  Tree from_host_;
  std::vector<Tree> over_pcie_, over_nvlink_;  ///< From each GPU.
  bool pcie_p2p_ = false, p2p_across_cpu_ = false, gpudirect_ = false, coherent_ = false;
};

}  // namespace shardsim::topology
