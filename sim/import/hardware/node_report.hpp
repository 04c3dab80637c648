// What `nvidia-smi topo -m` or NCCL's XML says about a node, and the topology file made from it.
#pragma once

#include <map>

#include "sim/topology/machine.hpp"

namespace shardsim::importers {

/// Unset or empty means that the tool does not say.
struct NodeReport {
  Where where;
  std::string tool;
  std::vector<topology::Place> places;
  std::vector<int> gpus, nics, drives;  ///< The place of each.
  bool shows_switches = true;
  /// The NVLinks between each pair of GPUs, lower number first. Through an NVSwitch, every pair
  /// has all of a GPU's.
  std::optional<std::map<std::pair<int, int>, int>> nvlinks;
  std::optional<int> cpu_cores, pcie_generation, gpu_lanes;
  std::optional<double> nic_gbps;
  std::optional<topology::Transport> network;
  std::string likely_gpu;
  /// What the reader had to guess, by the topology key that it affects.
  std::map<std::string, std::string> guesses;
};

// These throw InputError. `source` names the text in messages.
NodeReport parse_nvidia_smi(std::string_view text, const std::string& source);
NodeReport parse_nccl_xml(std::string_view text, const std::string& source);

struct ImportedTopology {
  std::string tool;
  Value document;
  /// Why a value is as it is, by key of `node`, or `network`, where the input did not give it.
  std::map<std::string, std::string> assumptions;
  std::vector<std::string> warnings;
};

/// Reads `nvidia-smi topo -m` output or NCCL topology XML. `gpu` is a name, a path or null.
ImportedTopology import_topology(std::string_view text, const std::string& source, const Value& gpu,
                                 const Library& library);

}  // namespace shardsim::importers
