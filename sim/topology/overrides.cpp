#include "sim/topology/overrides.hpp"

#include <algorithm>
#include <cmath>

#include "sim/scenario/keys.hpp"

namespace shardsim::topology {
namespace {

constexpr double typical_gbps = 100;
/// A host on TCP has one port, or as many of this rate as it takes.
constexpr double ethernet_port_gbps = 200;

IntraNode intra_node_of(const NodeType& node) {
  if (node.nvswitch) return IntraNode::nvswitch;
  return node.bonds.empty() ? IntraNode::pcie : IntraNode::nvlink;
}

double gbps_of(const NodeType& node) {
  return node.nic_gbps * static_cast<double>(node.nics.size());
}

Machine typical_machine(const Gpu& gpu, const Library& library) {
  const Value reference = Value::text(gpu.typical_machine(), gpu.document.where());
  Machine machine = read_machine(library.resolve(PresetKind::topology, reference), library, &gpu);
  machine.name.clear();
  for (NodeType& node : machine.node_types) {
    node.host_memory.reset();
    node.nvme.capacity.reset();
    node.nvme.assumed = true;
  }
  return machine;
}

/// Repeats everything below the sockets until the node holds at least `gpus`.
void grow(NodeType& node, int gpus) {
  const NodeType original = node;
  while (node.gpu_count() < gpus) {
    std::vector<int> copy_of(original.places.size());
    for (std::size_t id = 0; id < original.places.size(); ++id) {
      const Place& place = original.places[id];
      copy_of[id] = static_cast<int>(place.parent == Place::host ? id : node.places.size());
      if (place.parent != Place::host) node.places.push_back({copy_of[place.parent], place.lanes});
    }
    const int first = node.gpu_count();
    for (const Bond& bond : original.bonds) {
      node.bonds.push_back({bond.a + first, bond.b + first, bond.share});
    }
    for (const int place : original.gpus) node.gpus.push_back(copy_of[place]);
    for (const int place : original.nics) {
      if (place != Place::host) node.nics.push_back(copy_of[place]);
    }
  }
}

/// Keeps the first `gpus` GPUs, and the NICs that stand beside them.
void shrink(NodeType& node, int gpus) {
  node.gpus.resize(gpus);
  std::erase_if(node.bonds, [&](const Bond& bond) { return std::max(bond.a, bond.b) >= gpus; });
  std::vector<bool> in_use(node.places.size());
  for (int place : node.gpus) {
    for (; place != Place::host; place = node.places[place].parent) in_use[place] = true;
  }
  std::vector<int> kept = node.nics;
  std::erase_if(kept, [&](int place) { return place != Place::host && !in_use[place]; });
  if (!kept.empty()) node.nics = kept;
}

void set_intra_node(NodeType& node, IntraNode kind, const Scenario& scenario) {
  if (kind != IntraNode::pcie && node.gpu.nvlink == 0) {
    throw InputError(scenario.where(keys::intra_node), "{} has no NVLink; use pcie", node.gpu.name);
  }
  node.nvswitch = kind == IntraNode::nvswitch;
  node.bonds.clear();
  if (kind != IntraNode::nvlink) return;
  node.bonds = (node.gpu.nvlink_bridge ? bridged_pairs : full_mesh)(node.gpu_count());
}

void set_gpus(NodeType& node, const Scenario& scenario, std::vector<std::string>& warnings) {
  const ClusterSettings& settings = scenario.cluster;
  if (node.gpu.nvlink == 0 && intra_node_of(node) != IntraNode::pcie) {
    set_intra_node(node, IntraNode::pcie, scenario);
    warnings.push_back(fmt::format("{} has no NVLink, so its GPUs talk over PCIe", node.gpu.name));
  }
  if (const int gpus = settings.gpus_per_node.value_or(node.gpu_count());
      gpus != node.gpu_count()) {
    if (gpus < 1 || gpus > max_node_gpus) {
      throw InputError(scenario.where(keys::gpus_per_node), "found {}; a node holds 1 to {} GPUs",
                       gpus, max_node_gpus);
    }
    grow(node, gpus);
    shrink(node, gpus);
  }
  if (settings.intra_node && *settings.intra_node != intra_node_of(node)) {
    set_intra_node(node, *settings.intra_node, scenario);
  }
  if (!settings.p2p) return;
  node.p2p = *settings.p2p;
  if (!node.p2p || node.gpu.pcie_p2p) return;
  node.gpu.pcie_p2p = node.p2p_across_cpu = true;  // As a patched driver allows.
  node.gpu.document = node.gpu.document.with("pcie_p2p", Value::boolean(true)).placed({});
}

void set_host(NodeType& node, const ClusterSettings& settings, const Library& library) {
  if (!settings.cpu.is_null()) {
    const Cpu& cpu = node.cpu.emplace(read_cpu(settings.cpu, library));
    const auto sockets =
        std::max<Count>(std::ranges::count(node.places, Place::host, &Place::parent), 1);
    node.cpu_cores = static_cast<int>(sockets * cpu.cores);
    node.memory_bandwidth = sockets * cpu.memory_bandwidth;
  }
  if (settings.host_memory) node.host_memory = settings.host_memory;
  if (settings.nvme_capacity) node.nvme.capacity = settings.nvme_capacity;
  node.cpu_cores = settings.cpu_cores.value_or(node.cpu_cores);
  const Disks before = node.nvme;
  // A rate that is left out keeps its ratio to the one that is given.
  const double ratio = static_cast<double>(before.write) / static_cast<double>(before.read);
  const auto scaled = [](Rate rate, double factor) {
    return std::llround(static_cast<double>(rate) * factor);
  };
  if (settings.nvme_read) {
    node.nvme.read = *settings.nvme_read;
    node.nvme.write = settings.nvme_write.value_or(scaled(node.nvme.read, ratio));
  } else if (settings.nvme_write) {
    node.nvme.write = *settings.nvme_write;
    node.nvme.read = scaled(node.nvme.write, 1 / ratio);
  }
  if (settings.nvme_read || settings.nvme_write) node.nvme.assumed = false;
}

void set_nics(NodeType& node, Transport from, Transport to, std::optional<double> gbps) {
  if (to == Transport::nvlink) {
    if (!gbps || node.gpu.nvlink == 0) return;
    const auto rate = static_cast<Rate>(*gbps / 8 / node.gpu_count() * GBps);
    node.gpu.nvlink = std::clamp<Rate>(rate, 1, node.gpu.nvlink);
    node.gpu.document =
        node.gpu.document.with("nvlink.bandwidth", Value::integer(node.gpu.nvlink)).placed({});
    return;
  }
  const bool rewired = to != from && (to == Transport::ethernet || node.nics.empty());
  if (!rewired && (!gbps || *gbps == gbps_of(node))) return;
  const double total = gbps.value_or(typical_gbps);
  if (to == Transport::ethernet || node.nics.empty()) {
    const double ports = std::min<double>(std::ceil(total / ethernet_port_gbps), max_node_gpus);
    node.nics.assign(static_cast<std::size_t>(ports), Place::host);
  } else if (node.nics.size() == 1 && total > ethernet_port_gbps) {
    node.nics = node.gpus;  // More than one slot carries: a NIC beside each GPU.
  }
  node.nic_gbps = total / static_cast<double>(node.nics.size());
}

/// One node type repeats as often as the job needs; of several, the job takes the first nodes.
void set_counts(std::vector<NodeType>& types, const Scenario& scenario) {
  const ClusterSettings& settings = scenario.cluster;
  if (!settings.world_size && !settings.nodes) return;
  const bool by_ranks = settings.world_size.has_value();
  const int wanted = by_ranks ? *settings.world_size : *settings.nodes;
  Count left = wanted;
  for (NodeType& node : types) {
    const Count each = by_ranks ? node.gpu_count() : 1;
    const auto needed = static_cast<int>(ceil_div(std::max<Count>(left, 0), each));
    node.count = types.size() == 1 ? needed : std::min(needed, node.count);
    left -= node.count * each;
  }
  if (left > 0) {
    throw InputError(scenario.where(by_ranks ? keys::world_size : keys::nodes),
                     "found {}, but the topology's node types add up to {}; raise a `count` in it",
                     wanted, wanted - left);
  }
  std::erase_if(types, [](const NodeType& node) { return node.count == 0; });
  int nodes = 0;
  for (const NodeType& node : types) nodes += node.count;
  if (settings.nodes && *settings.nodes != nodes) {
    throw InputError(scenario.where(keys::nodes),
                     "found {}, but a world_size of {} takes {}; give only one of the two",
                     *settings.nodes, wanted, nodes);
  }
}

}  // namespace

Machine machine_of(const Scenario& scenario, const Library& library,
                   std::vector<std::string>& warnings) {
  const ClusterSettings& settings = scenario.cluster;
  std::optional<Gpu> gpu;
  if (!settings.gpu.is_null()) gpu = read_gpu(settings.gpu, library);
  if (settings.machine.is_null() && !gpu) {
    throw InputError(scenario.where("cluster"),
                     "names no hardware; give a `machine` such as dgx-h100, or a `gpu`");
  }
  Machine machine = settings.machine.is_null()
                        ? typical_machine(*gpu, library)
                        : read_machine(settings.machine, library, gpu ? &*gpu : nullptr);
  const Transport from = machine.network.kind;
  if (settings.network_kind) machine.network.kind = static_cast<Transport>(*settings.network_kind);
  if (machine.network.kind == Transport::nvlink) machine.network.nvlink_domain = max_ranks;
  for (NodeType& node : machine.node_types) {
    set_gpus(node, scenario, warnings);
    set_host(node, settings, library);
    set_nics(node, from, machine.network.kind, settings.gbps_per_node);
    if (machine.network.kind == Transport::nvlink && node.gpu.nvlink > 0 && !settings.intra_node) {
      set_intra_node(node, IntraNode::nvswitch, scenario);
    }
  }
  set_counts(machine.node_types, scenario);
  return machine;
}

ClusterSettings filled_settings(ClusterSettings given, const Machine& machine) {
  if (machine.node_types.size() > 1) return given;  // No one value holds for all.
  const NodeType& node = machine.node_types.front();
  if (!given.world_size) given.nodes = node.count;
  given.gpus_per_node = node.gpu_count();
  given.intra_node = given.intra_node.value_or(intra_node_of(node));
  if (!node.p2p || node.gpu.pcie_p2p || !node.has_nvlink())
    given.p2p = node.p2p && node.gpu.pcie_p2p;
  const Transport kind = machine.network.kind;
  if (kind != Transport::slingshot) given.network_kind = static_cast<NetworkKind>(kind);
  if (kind != Transport::nvlink && !node.nics.empty() && !given.gbps_per_node) {
    given.gbps_per_node = gbps_of(node);
  }
  given.host_memory = node.host_memory;
  given.cpu_cores = node.cpu_cores;
  given.nvme_read = node.nvme.read;
  given.nvme_write = node.nvme.write;
  given.nvme_capacity = node.nvme.capacity;
  return given;
}

}  // namespace shardsim::topology
