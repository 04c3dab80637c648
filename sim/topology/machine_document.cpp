#include "sim/topology/machine_document.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim::topology {
namespace {

Value word(std::string_view text) { return Value::text(std::string(text)); }

Value number(double value) {
  return value == std::round(value) ? Value::integer(std::llround(value)) : Value::real(value);
}

Value rate_text(Rate rate) {
  return word(fmt::format("{} GB/s", static_cast<double>(rate) / GBps));
}

Value bytes_text(Bytes bytes) {
  return word(bytes % GiB == 0 ? fmt::format("{} GiB", bytes / GiB)
                               : fmt::format("{} GB", static_cast<double>(bytes) / 1e9));
}

void add_count(Value::Map& map, const char* key, const std::vector<int>& places, int place) {
  const auto count = std::count(places.begin(), places.end(), place);
  if (count > 0) map.emplace_back(key, Value::integer(count));
}

Value::List places_below(const NodeType& node, int parent) {
  Value::List list;
  for (int place = 0; place < static_cast<int>(node.places.size()); ++place) {
    if (node.places[place].parent != parent) continue;
    Value::Map map;
    Value::List gpus;
    for (int gpu = 0; gpu < node.gpu_count(); ++gpu) {
      if (node.gpus[gpu] == place) gpus.push_back(Value::integer(gpu));
    }
    if (!gpus.empty()) map.emplace_back("gpus", Value::list(std::move(gpus)));
    add_count(map, "nics", node.nics, place);
    add_count(map, "drives", node.drives, place);
    if (const int lanes = node.places[place].lanes; lanes != Place{}.lanes)
      map.emplace_back("lanes", Value::integer(lanes));
    Value::List switches = places_below(node, place);
    if (!switches.empty()) map.emplace_back("switches", Value::list(std::move(switches)));
    list.push_back(Value::map(std::move(map)));
  }
  return list;
}

Value nvlink_value(const NodeType& node) {
  if (node.bonds.empty()) return word(node.nvswitch ? "switch" : "none");
  Value::List bonds;
  for (const Bond& bond : node.bonds) {
    const double links = std::round(bond.share * node.gpu.nvlink_links * 1e12) / 1e12;
    bonds.push_back(Value::list({Value::integer(bond.a), Value::integer(bond.b), number(links)}));
  }
  return Value::list(std::move(bonds));
}

/// The GPU's name in the catalogue, if it is there as it stands.
Value gpu_value(const Gpu& gpu) {
  const std::string_view name = preset_name(gpu.document);
  return name.empty() ? gpu.document : word(gpu.name);
}

Value::Map node_entries(const NodeType& node) {
  Value::Map map{{"gpu", gpu_value(node.gpu)}, {"cpu_cores", Value::integer(node.cpu_cores)}};
  if (node.host_memory) map.emplace_back("host_memory", bytes_text(*node.host_memory));
  map.insert(map.end(), {{"memory_bandwidth", rate_text(node.memory_bandwidth)},
                         {"socket_bandwidth", rate_text(node.socket_bandwidth)},
                         {"pcie_generation",
                          Value::integer(std::min(node.pcie_generation, node.gpu.pcie_generation))},
                         {"gpu_lanes", Value::integer(node.gpu_lanes)},
                         {"sockets", Value::list(places_below(node, Place::host))},
                         {"nvlink", nvlink_value(node)},
                         {"p2p", Value::boolean(node.p2p)},
                         {"p2p_across_cpu", Value::boolean(node.p2p_across_cpu)}});
  add_count(map, "nics", node.nics, Place::host);
  if (!node.nics.empty()) map.emplace_back("nic_gbps", number(node.nic_gbps));
  Value::Map disks;
  if (!node.nvme.assumed)
    disks = {{"read", rate_text(node.nvme.read)}, {"write", rate_text(node.nvme.write)}};
  if (node.nvme.capacity) disks.emplace_back("capacity", bytes_text(*node.nvme.capacity));
  if (!disks.empty()) map.emplace_back("nvme", Value::map(std::move(disks)));
  return map;
}

Value network_value(const Fabric& network) {
  Value::Map map{{"kind", word(name_of(network.kind))}};
  if (network.nvlink_domain > 1 && network.kind != Transport::nvlink) {
    map.emplace_back("nvlink_domain", Value::integer(network.nvlink_domain));
  }
  if (network.nodes_per_leaf > 0) {
    map.insert(map.end(), {{"rails", Value::boolean(network.rails)},
                           {"nodes_per_leaf", Value::integer(network.nodes_per_leaf)},
                           {"oversubscription", number(network.oversubscription)}});
  }
  return Value::map(std::move(map));
}

Value degraded_value(const std::vector<Degraded>& links) {
  Value::List list;
  for (const Degraded& link : links) {
    Value::Map map{{"node", Value::integer(link.node)}, {"link", word(name_of(link.kind))}};
    if (link.index) map.emplace_back("index", Value::integer(*link.index));
    map.emplace_back("factor", number(link.factor));
    list.push_back(Value::map(std::move(map)));
  }
  return Value::list(std::move(list));
}

}  // namespace

Value machine_document(const Machine& machine) {
  Value::Map map{{"version", Value::integer(1)}};
  if (machine.node_types.size() == 1) {
    map.emplace_back("nodes", Value::integer(machine.node_types.front().count));
    map.emplace_back("node", Value::map(node_entries(machine.node_types.front())));
  } else {
    Value::List types;
    for (const NodeType& node : machine.node_types) {
      types.push_back(Value::map(node_entries(node)).with("count", Value::integer(node.count)));
    }
    map.emplace_back("node_types", Value::list(std::move(types)));
  }
  map.emplace_back("network", network_value(machine.network));
  if (!machine.degraded.empty()) map.emplace_back("degraded", degraded_value(machine.degraded));
  if (machine.nccl.ring_only || machine.nccl.simple_only) {
    map.emplace_back(
        "nccl", Value::map({{"algorithm", word(machine.nccl.ring_only ? "ring" : "auto")},
                            {"protocol", word(machine.nccl.simple_only ? "simple" : "auto")}}));
  }
  if (!machine.constants.is_null()) map.emplace_back("constants", machine.constants);
  return Value::map(std::move(map));
}

}  // namespace shardsim::topology
