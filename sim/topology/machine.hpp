// A topology file as plain data. docs/topology.md describes the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/topology/cpu.hpp"
#include "sim/topology/gpu.hpp"

namespace shardsim::topology {

inline constexpr int max_node_gpus = 64;
inline constexpr int max_ranks = 1 << 20;

/// A socket or a PCIe switch. Parents come before their children.
struct Place {
  static constexpr int host = -1;  ///< Above the sockets, and equally near to all of them.
  int parent = host;
  int lanes = 16;  ///< Of a switch's uplink.
};

/// NVLinks that join two GPUs directly, with this share of a GPU's NVLink rate.
struct Bond {
  int a = 0, b = 0;
  double share = 1;
};

struct Disks {
  /// One PCIe 4 drive under DeepSpeed's aio: see docs/topology.md.
  Rate read = 3'690'000'000, write = 3'180'000'000;
  std::optional<Bytes> capacity;
  bool assumed = true;  ///< Nobody stated a rate.
};

struct NodeType {
  std::string name;
  int count = 1;
  Gpu gpu;

  std::optional<Cpu> cpu;  ///< Where the scenario names one.
  int cpu_cores = 0;
  std::optional<Bytes> host_memory;
  Rate memory_bandwidth = 0;          ///< The peak of all sockets together.
  Rate socket_bandwidth = 22 * GBps;  ///< Into and out of each socket.
  int pcie_generation = 7;            ///< The host's; a GPU's link runs at the lower of the two.
  int gpu_lanes = 16;

  std::vector<Place> places;
  std::vector<int> gpus, nics, drives;  ///< The place of each.
  double nic_gbps = 0;
  Disks nvme;

  bool nvswitch = false;
  std::vector<Bond> bonds;
  bool p2p = true;              ///< False: NCCL_P2P_DISABLE, which rules out NVLink too.
  bool p2p_across_cpu = false;  ///< NCCL_P2P_LEVEL=SYS; by default P2P stays below a switch.

  [[nodiscard]] int gpu_count() const { return static_cast<int>(gpus.size()); }
  [[nodiscard]] bool has_nvlink() const { return p2p && (nvswitch || !bonds.empty()); }
};

/// The scenario's NetworkKind, and one that only files name.
enum class Transport : std::uint8_t { infiniband, roce, efa, ethernet, nvlink, slingshot };
std::string_view name_of(Transport transport);

struct Fabric {
  Transport kind = Transport::infiniband;
  int nvlink_domain = 1;   ///< Consecutive nodes that share their NVSwitches.
  int nodes_per_leaf = 0;  ///< 0: one switch holds them all.
  double oversubscription = 1;
  bool rails = false;  ///< NIC i of every node has its own leaf.
};

enum class LinkKind : std::uint8_t {
  gpu,
  pcie_switch,
  socket,
  nvlink,
  nic,
  memory,
  cores,
  nvme,
  leaf
};
std::string_view name_of(LinkKind kind);

/// A link that runs at `factor` of its rate, in both directions.
struct Degraded {
  int node = 0;  ///< For a leaf's uplink: any node below it.
  LinkKind kind{};
  std::optional<int> index;  ///< Unset: all of that kind.
  double factor = 1;
  Where where;
};

/// NCCL_ALGO=Ring and NCCL_PROTO=Simple.
struct NcclSettings {
  bool ring_only = false, simple_only = false;
};

struct Machine {
  std::string name;
  std::vector<NodeType> node_types;
  Fabric network;
  std::vector<Degraded> degraded;
  NcclSettings nccl;
  Value constants;  ///< Overrides, or null.
};

/// Reads a topology document; `gpu`, if given, replaces the GPU that it names. Throws InputError.
Machine read_machine(const Value& document, const Library& library, const Gpu* gpu = nullptr);

/// Every GPU joined to every other, its links split evenly among them.
std::vector<Bond> full_mesh(int gpus);
/// Bridges between GPUs 0 and 1, 2 and 3, and so on.
std::vector<Bond> bridged_pairs(int gpus);

}  // namespace shardsim::topology
