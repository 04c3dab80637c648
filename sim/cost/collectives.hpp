// Chooses NCCL's algorithm and protocol for a collective, and times it. The structure follows
// NCCL 2.30 (graph/tuning.cc, ncclTopoTuneModel); the constants are fitted to measurements.
#pragma once

#include "sim/cost/costs.hpp"
#include "sim/topology/node_graph.hpp"

namespace shardsim::cost {

/// The values of Pattern: the ways in which a transfer loads links.
enum class Flow : std::uint8_t {
  ring,
  tree,      ///< A chain in each node and a double binary tree between nodes.
  nvls,      ///< Reduction in the NVSwitch, and a tree between nodes.
  exchange,  ///< Everyone to everyone.
  send,
  upload,
  download,
  upload_pageable,
  download_pageable,
  nvme_read,
  nvme_write,
  host_stream,
  host_fused_adam
};
inline constexpr std::size_t flow_count = index(Flow::host_fused_adam) + 1;

constexpr Pattern pattern_of(Flow flow) { return static_cast<Pattern>(flow); }

/// What a collective's time depends on. An island is the members that share a node or an NVLink
/// domain.
struct Communicator {
  int ranks = 1, islands = 1;
  int island_ranks = 1;                          ///< In the largest.
  topology::Path path = topology::Path::nvlink;  ///< The worst hop within an island.
  bool gpudirect = true;                         ///< Whether every island reaches its NICs so.
  bool switched = true;  ///< Whether every island has NVSwitches that reduce.
  int sms = 1;
  /// Bytes of work a second, alone and on healthy links.
  double ring_rate = 0, tree_rate = 0, nvls_rate = 0, exchange_rate = 0, send_rate = 0;

  bool operator==(const Communicator&) const = default;
};

Plan plan_collective(const Communicator& communicator, const Transfer& transfer,
                     const topology::Constants& constants, const topology::NcclSettings& settings);

/// Connection buffers on each member's GPU.
Bytes buffer_bytes(const Communicator& communicator, const topology::Constants& constants);

}  // namespace shardsim::cost
