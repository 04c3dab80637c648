#include "sim/import/hardware/node_report.hpp"

#include <algorithm>

#include "sim/base/text.hpp"
#include "sim/input/file.hpp"
#include "sim/topology/machine_document.hpp"

namespace shardsim::importers {
namespace {

using topology::Gpu;
using topology::NodeType;
using topology::Place;
using Assumptions = std::map<std::string, std::string>;

/// How a report's NVLinks look from one GPU.
struct Wiring {
  int links = 0, peers = 0;  ///< The most that a GPU has.
  int to_each = 0;           ///< If every pair of GPUs has the same number; otherwise 0.

  explicit Wiring(const NodeReport& report) {
    if (!report.nvlinks || report.nvlinks->empty()) return;
    std::vector<int> sums(report.gpus.size()), degrees(sums);
    to_each = report.nvlinks->size() == sums.size() * (sums.size() - 1) / 2
                  ? report.nvlinks->begin()->second
                  : 0;
    for (const auto& [pair, count] : *report.nvlinks) {
      if (count != to_each) to_each = 0;
      for (const int gpu : {pair.first, pair.second}) {
        links = std::max(links, sums[gpu] += count);
        peers = std::max(peers, ++degrees[gpu]);
      }
    }
  }

  [[nodiscard]] bool is_switched(const Gpu& gpu) const {
    return !gpu.nvlink_bridge && to_each > 0 && to_each <= gpu.nvlink_links &&
           (to_each == gpu.nvlink_links || links > gpu.nvlink_links);
  }
  [[nodiscard]] bool fills(const Gpu& gpu) const {
    return (is_switched(gpu) && to_each == gpu.nvlink_links) ||
           (links == gpu.nvlink_links && gpu.nvlink_bridge == (peers == 1));
  }
};

Gpu catalogue_gpu(const std::string& name, const Library& library) {
  return topology::read_gpu(library.resolve(PresetKind::gpu, Value::text(name)), library);
}

Gpu guess_gpu(const NodeReport& report, const Library& library) {
  if (!report.likely_gpu.empty()) return catalogue_gpu(report.likely_gpu, library);
  const Wiring wiring(report);
  if (wiring.links == 0) return catalogue_gpu("L40S-48GB", library);
  for (const char* name : {"H100-SXM-80GB", "A100-SXM-80GB", "A800-SXM-80GB", "V100-SXM2-32GB",
                           "A100-PCIe-80GB", "A6000-48GB", "TitanRTX-24GB"}) {
    if (Gpu gpu = catalogue_gpu(name, library); wiring.fills(gpu)) return gpu;
  }
  return catalogue_gpu(wiring.links <= 6 ? "V100-SXM2-32GB" : "H100-SXM-80GB", library);
}

void set_nvlink(const NodeReport& report, NodeType& node, ImportedTopology& imported) {
  const Wiring wiring(report);
  const int available = node.gpu.nvlink > 0 ? node.gpu.nvlink_links : 0;
  const bool switched = available > 0 && wiring.is_switched(node.gpu);
  const bool too_many = !switched && wiring.links > available;
  if (!report.nvlinks) {
    imported.assumptions["nvlink"] = "the input lists no NVLinks; this is usual for the GPU";
  } else if (too_many || (switched && wiring.to_each != available)) {
    imported.assumptions["nvlink"] = fmt::format(
        "the input shows a GPU with {} NVLinks, but {} has {}; using what is usual for that GPU",
        wiring.to_each > 0 ? wiring.to_each : wiring.links, node.gpu.name, available);
    imported.warnings.push_back(imported.assumptions["nvlink"]);
  }
  const bool keeps_bridges = wiring.peers == 1 && available > 0;
  if (!report.nvlinks || (too_many && !keeps_bridges)) {
    const auto gpus = static_cast<int>(report.gpus.size());
    std::erase_if(node.bonds,
                  [&](const topology::Bond& bond) { return std::max(bond.a, bond.b) >= gpus; });
    return;
  }
  node.bonds.clear();
  node.nvswitch = switched;
  if (switched) return;
  for (const auto& [pair, count] : *report.nvlinks) {
    node.bonds.push_back(
        {pair.first, pair.second, std::min(1.0, static_cast<double>(count) / available)});
  }
}

/// Whether the place is a switch with a GPU somewhere on the same branch below the socket.
bool beside_gpu(const NodeType& node, int place) {
  const auto branch = [&](int at) {
    while (node.places[at].parent != Place::host &&
           node.places[node.places[at].parent].parent != Place::host)
      at = node.places[at].parent;
    return at;
  };
  return place != Place::host && node.places[place].parent != Place::host &&
         std::any_of(node.gpus.begin(), node.gpus.end(),
                     [&](int gpu) { return branch(gpu) == branch(place); });
}

void set_tree(const NodeReport& report, NodeType& node, ImportedTopology& imported) {
  Assumptions& assumptions = imported.assumptions;
  if (!report.shows_switches && report.gpus.size() == node.gpus.size()) {
    assumptions["sockets"] =
        "NVLink hides the PCIe tree and no NIC is listed; both are those of the GPU's usual node";
    return;
  }
  if (!report.shows_switches)
    assumptions["sockets"] = "NVLink hides any PCIe switches, so none are assumed";
  node.places = report.places;
  node.gpus = report.gpus;
  node.drives = report.drives;
  node.nics = report.nics;
  const auto is_far = [&](int place) { return !beside_gpu(node, place); };
  if (node.nics.empty()) {
    node.nics = {Place::host};
    assumptions["nics"] = "the input lists no NIC";
    return;
  }
  const auto far = std::ranges::count_if(node.nics, is_far), near = std::ssize(node.nics) - far;
  if (far == 0 || near == 0) return;
  // A node has no more NICs for storage than for its GPUs.
  if (far <= near) std::erase_if(node.nics, is_far);
  assumptions["sockets"] = fmt::format(
      "NICs that share no switch with a GPU ({}) are {}", far,
      far <= near ? "left out, as storage NICs" : "kept, being too many for storage alone");
  imported.warnings.push_back(assumptions["sockets"] +
                              "; edit `sockets` to hold those that NCCL uses");
}

}  // namespace

ImportedTopology import_topology(std::string_view text, const std::string& source, const Value& gpu,
                                 const Library& library) {
  input::check_length(text, 1 * MiB, source);
  const bool is_xml =
      trimmed(text).starts_with('<') || text.find("<system") != std::string_view::npos;
  const NodeReport report = is_xml ? parse_nccl_xml(text, source) : parse_nvidia_smi(text, source);
  const Gpu chosen = gpu.is_null()
                         ? guess_gpu(report, library)
                         : topology::read_gpu(library.resolve(PresetKind::gpu, gpu), library);
  const std::string typical = chosen.typical_machine();
  topology::Machine machine = topology::read_machine(
      library.resolve(PresetKind::topology, Value::text(typical)), library, &chosen);
  NodeType& node = machine.node_types.front();
  ImportedTopology imported{.tool = report.tool, .assumptions = report.guesses};
  Assumptions& assumptions = imported.assumptions;
  if (gpu.is_null()) {
    assumptions["gpu"] = "the input does not name the GPU; give --gpu if it is another";
    imported.warnings.push_back(fmt::format(
        "the input does not name its GPU, so {} is assumed; give --gpu NAME", chosen.name));
  }
  set_nvlink(report, node, imported);
  set_tree(report, node, imported);

  const std::string usual = "as in " + typical;
  const auto take = [&](const char* key, const auto& found, auto& field) {
    field = found.value_or(field);
    if (!found) assumptions[key] = usual;
  };
  take("cpu_cores", report.cpu_cores, node.cpu_cores);
  take("pcie_generation", report.pcie_generation, node.pcie_generation);
  take("gpu_lanes", report.gpu_lanes, node.gpu_lanes);
  take("nic_gbps", report.nic_gbps, node.nic_gbps);
  for (const char* key : {"memory_bandwidth", "socket_bandwidth"}) assumptions[key] = usual;
  for (const char* key : {"p2p", "p2p_across_cpu"}) assumptions[key] = "NCCL's default";
  node.host_memory.reset();
  node.nvme = {};
  machine.network = {.kind = report.network.value_or(machine.network.kind)};
  assumptions["network"] =
      report.network ? "the kind is guessed from the NICs, and the fabric is not oversubscribed"
                     : usual;
  imported.document = topology::machine_document(machine);
  return imported;
}

}  // namespace shardsim::importers
