#include "sim/topology/machine.hpp"

#include <algorithm>

#include "sim/base/ids.hpp"
#include "sim/topology/fields.hpp"

namespace shardsim::topology {
namespace {

constexpr int max_places = 256, max_devices = 256, max_node_types = 256;
constexpr int unattached = -2;

const std::vector<std::string_view>& transport_names() {
  static const std::vector<std::string_view> names{"infiniband", "roce",   "efa",
                                                   "ethernet",   "nvlink", "slingshot"};
  return names;
}

const std::vector<std::string_view>& link_names() {
  static const std::vector<std::string_view> names{"gpu",    "switch", "socket", "nvlink", "nic",
                                                   "memory", "cores",  "nvme",   "leaf"};
  return names;
}

/// `gpus` is a count, numbered as they come, or a list of GPU numbers.
void attach_gpus(const Value& gpus, int place, NodeType& node) {
  if (!gpus.is_list()) {
    node.gpus.insert(node.gpus.end(), gpus.as_count(0, max_node_gpus), place);
    if (node.gpu_count() <= max_node_gpus) return;
    throw InputError(gpus.where(), "a node holds at most {} GPUs; use more nodes", max_node_gpus);
  }
  for (const Value& item : gpus.items()) {
    const auto gpu = static_cast<std::size_t>(item.as_count(0, max_node_gpus - 1));
    if (gpu >= node.gpus.size()) node.gpus.resize(gpu + 1, unattached);
    if (node.gpus[gpu] != unattached) {
      throw InputError(item.where(), "GPU {} is attached twice; list it once", gpu);
    }
    node.gpus[gpu] = place;
  }
}

void attach_devices(const Value* count, int place, std::vector<int>& devices) {
  if (count == nullptr) return;
  devices.insert(devices.end(), count->as_count(0, max_devices), place);
  if (devices.size() > max_devices) {
    throw InputError(count->where(), "a node holds at most {} of these", max_devices);
  }
}

void read_places(const Value& list, int parent, NodeType& node) {
  for (const Value& item : list.items()) {
    if (parent == Place::host) {
      item.allow_only({"count", "gpus", "nics", "drives", "switches"});
    } else {
      item.allow_only({"count", "gpus", "nics", "drives", "switches", "lanes"});
    }
    int count = 1;
    Place place{.parent = parent};
    read_count(item, "count", 1, max_places, count);
    read_count(item, "lanes", 1, 128, place.lanes);
    for (int copy = 0; copy < count; ++copy) {
      const int id = static_cast<int>(node.places.size());
      if (id == max_places) {
        throw InputError(item.where(), "a node holds at most {} sockets and switches", max_places);
      }
      node.places.push_back(place);
      if (const Value* gpus = item.find("gpus")) attach_gpus(*gpus, id, node);
      attach_devices(item.find("nics"), id, node.nics);
      attach_devices(item.find("drives"), id, node.drives);
      if (const Value* switches = item.find("switches")) read_places(*switches, id, node);
    }
  }
}

void read_tree(const Value& sockets, NodeType& node) {
  read_places(sockets, Place::host, node);
  if (node.gpus.empty()) {
    throw InputError(sockets.where(), "the node has no GPU; give a socket or a switch `gpus`");
  }
  const auto loose = std::find(node.gpus.begin(), node.gpus.end(), unattached);
  if (loose != node.gpus.end()) {
    throw InputError(sockets.where(),
                     "the topology is disconnected: GPU {} is on no socket or switch; add it to a "
                     "`gpus` list",
                     loose - node.gpus.begin());
  }
}

/// Items are [gpu, gpu, links].
void read_bonds(const Value& list, int links_per_gpu, NodeType& node) {
  std::vector<double> used(node.gpus.size());
  for (const Value& item : list.items()) {
    if (item.items().size() != 3) {
      throw InputError(item.where(), "found {}; write [gpu, gpu, links]", item.to_string());
    }
    const auto a = static_cast<int>(item.items()[0].as_count(0, node.gpu_count() - 1));
    const auto b = static_cast<int>(item.items()[1].as_count(0, node.gpu_count() - 1));
    const double share = item.items()[2].as_real(0.01, 256) / links_per_gpu;
    const bool repeated = std::any_of(node.bonds.begin(), node.bonds.end(), [&](const Bond& bond) {
      return std::minmax(bond.a, bond.b) == std::minmax(a, b);
    });
    if (a == b || repeated) {
      throw InputError(item.where(), "found {}; list each pair of different GPUs once",
                       item.to_string());
    }
    for (const int gpu : {a, b}) {
      used[gpu] += share;
      if (used[gpu] > 1.001) {
        throw InputError(item.where(), "GPU {} is given more than its {} NVLinks", gpu,
                         links_per_gpu);
      }
    }
    node.bonds.push_back({a, b, share});
  }
}

void read_nvlink(const Value& nvlink, const Gpu& gpu, NodeType& node) {
  enum : std::uint8_t { none, nvswitch, mesh, pairs, listed };
  const std::size_t kind = nvlink.is_list() ? std::size_t{listed}
                                            : nvlink.as_choice({"none", "switch", "mesh", "pairs"});
  if (kind != none && gpu.nvlink == 0) {
    throw InputError(nvlink.where(), "{} has no NVLink; write `none`", gpu.name);
  }
  node.nvswitch = kind == nvswitch;
  if (kind == mesh) node.bonds = full_mesh(node.gpu_count());
  if (kind == pairs) node.bonds = bridged_pairs(node.gpu_count());
  if (kind == listed) read_bonds(nvlink, gpu.nvlink_links, node);
}

void read_disks(const Value& nvme, Disks& disks) {
  nvme.allow_only({"read", "write", "capacity"});
  read_rate(nvme, "read", disks.read);
  read_rate(nvme, "write", disks.write);
  read_bytes(nvme, "capacity", disks.capacity);
  disks.assumed = nvme.find("read") == nullptr && nvme.find("write") == nullptr;
}

NodeType read_node(const Value& document, const Library& library, const Gpu* replacement) {
  document.allow_only({"name", "count", "gpu", "cpu_cores", "host_memory", "memory_bandwidth",
                       "socket_bandwidth", "pcie_generation", "gpu_lanes", "sockets", "nics",
                       "nic_gbps", "nvme", "nvlink", "p2p", "p2p_across_cpu"});
  NodeType node;
  if (const Value* name = document.find("name")) node.name = name->as_text();
  read_count(document, "count", 1, max_ranks, node.count);
  node.gpu = read_gpu(library.resolve(PresetKind::gpu, document.at("gpu")), library);
  node.cpu_cores = static_cast<int>(document.at("cpu_cores").as_count(1, 100'000));
  read_bytes(document, "host_memory", node.host_memory);
  node.memory_bandwidth = checked_rate(document.at("memory_bandwidth"));
  read_rate(document, "socket_bandwidth", node.socket_bandwidth);
  read_count(document, "pcie_generation", 1, 7, node.pcie_generation);
  read_count(document, "gpu_lanes", 1, 16, node.gpu_lanes);
  read_tree(document.at("sockets"), node);
  attach_devices(document.find("nics"), Place::host, node.nics);
  if (!node.nics.empty()) node.nic_gbps = document.at("nic_gbps").as_real(0.01, 1e6);
  if (const Value* nvme = document.find("nvme")) read_disks(*nvme, node.nvme);
  if (const Value* nvlink = document.find("nvlink")) read_nvlink(*nvlink, node.gpu, node);
  read_flag(document, "p2p", node.p2p);
  read_flag(document, "p2p_across_cpu", node.p2p_across_cpu);
  if (replacement != nullptr) node.gpu = *replacement;
  return node;
}

std::vector<NodeType> read_node_types(const Value& document, const Library& library,
                                      const Gpu* gpu) {
  const Value* list = document.find("node_types");
  if (list == nullptr) {
    std::vector<NodeType> types{read_node(document.at("node"), library, gpu)};
    read_count(document, "nodes", 1, max_ranks, types.front().count);
    return types;
  }
  if (document.find("node") != nullptr || document.find("nodes") != nullptr) {
    throw InputError(list->where(), "give `node` and `nodes`, or `node_types`, not both");
  }
  if (list->items().empty() || list->items().size() > max_node_types) {
    throw InputError(list->where(), "found {} node types; give 1 to {}", list->items().size(),
                     max_node_types);
  }
  std::vector<NodeType> types;
  for (const Value& item : list->items()) types.push_back(read_node(item, library, gpu));
  return types;
}

Fabric read_network(const Value& document) {
  document.allow_only({"kind", "nvlink_domain", "nodes_per_leaf", "oversubscription", "rails"});
  Fabric network;
  if (const Value* kind = document.find("kind")) {
    network.kind = static_cast<Transport>(kind->as_choice(transport_names()));
  }
  read_count(document, "nvlink_domain", 1, max_ranks, network.nvlink_domain);
  read_count(document, "nodes_per_leaf", 1, max_ranks, network.nodes_per_leaf);
  read_real(document, "oversubscription", 1, 1000, network.oversubscription);
  read_flag(document, "rails", network.rails);
  if (network.oversubscription > 1 && network.nodes_per_leaf == 0) {
    throw InputError(document.at("oversubscription").where(),
                     "only a leaf's uplink can be oversubscribed; add `nodes_per_leaf`");
  }
  return network;
}

Degraded read_degraded(const Value& document) {
  document.allow_only({"node", "link", "index", "factor"});
  Degraded link{.node = static_cast<int>(document.at("node").as_count(0, max_ranks)),
                .kind = static_cast<LinkKind>(document.at("link").as_choice(link_names())),
                .factor = document.at("factor").as_real(0.001, 1),
                .where = document.where()};
  if (const Value* index = document.find("index")) {
    link.index = static_cast<int>(index->as_count(0, max_devices));
  }
  return link;
}

NcclSettings read_nccl(const Value& document) {
  document.allow_only({"algorithm", "protocol"});
  const auto forced = [&](std::string_view key, std::string_view name) {
    const Value* value = document.find(key);
    return value != nullptr && value->as_choice({"auto", name}) == 1;
  };
  return {.ring_only = forced("algorithm", "ring"), .simple_only = forced("protocol", "simple")};
}

}  // namespace

std::string_view name_of(Transport transport) { return transport_names()[index(transport)]; }
std::string_view name_of(LinkKind kind) { return link_names()[index(kind)]; }

std::vector<Bond> full_mesh(int gpus) {
  std::vector<Bond> bonds;
  for (int a = 0; a < gpus; ++a) {
    for (int b = a + 1; b < gpus; ++b) bonds.push_back({a, b, 1.0 / (gpus - 1)});
  }
  return bonds;
}

std::vector<Bond> bridged_pairs(int gpus) {
  std::vector<Bond> bonds;
  for (int a = 0; a + 1 < gpus; a += 2) bonds.push_back({a, a + 1, 1});
  return bonds;
}

Machine read_machine(const Value& document, const Library& library, const Gpu* gpu) {
  document.allow_only({"version", "name", "description", "node", "nodes", "node_types", "network",
                       "degraded", "nccl", "constants"});
  check_version(document);
  Machine machine{.node_types = read_node_types(document, library, gpu)};
  if (const Value* name = document.find("name")) machine.name = name->as_text();
  if (const Value* network = document.find("network")) machine.network = read_network(*network);
  if (const Value* degraded = document.find("degraded")) {
    for (const Value& item : degraded->items()) machine.degraded.push_back(read_degraded(item));
  }
  if (const Value* nccl = document.find("nccl")) machine.nccl = read_nccl(*nccl);
  if (const Value* constants = document.find("constants")) machine.constants = *constants;
  return machine;
}

}  // namespace shardsim::topology
