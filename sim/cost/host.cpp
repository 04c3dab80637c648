#include "sim/cost/host.hpp"

#include <algorithm>
#include <cmath>

namespace shardsim::cost {

using topology::Direction;

Flow host_flow(TransferKind kind) {
  static_assert(index(TransferKind::host_fused_adam) - index(TransferKind::upload) ==
                index(Flow::host_fused_adam) - index(Flow::upload));
  return static_cast<Flow>(index(kind) - index(TransferKind::upload) + index(Flow::upload));
}

Traffic host_traffic(const topology::Placement& placement, int type, int gpu, Flow flow) {
  const topology::NodeGraph& graph = placement.range(type).graph;
  const topology::Constants& constants = placement.range(type).constants;
  Traffic traffic(graph.links().size());
  const auto add = [&](const topology::Route& route, double share) {
    for (const int link : route.links) traffic[link] += share;
  };
  switch (flow) {
    case Flow::upload_pageable:
    case Flow::download_pageable:
      traffic[graph.memory()] = 2;  // The driver copies through a pinned buffer of its own.
      [[fallthrough]];
    case Flow::upload:
    case Flow::download:
      add(graph.gpu_to_host(gpu, flow == Flow::upload || flow == Flow::upload_pageable
                                     ? Direction::in
                                     : Direction::out),
          1);
      break;
    case Flow::nvme_read:
    case Flow::nvme_write: {
      const int drives = std::max(1, static_cast<int>(placement.type(type).drives.size()));
      for (int drive = 0; drive < drives; ++drive) {  // They are striped.
        add(graph.drive_to_host(drive, flow == Flow::nvme_read ? Direction::out : Direction::in),
            1.0 / drives);
      }
      break;
    }
    case Flow::host_stream:
      traffic[graph.memory()] = 1 / constants.host_stream_ratio;
      traffic[graph.cores()] = 1 / constants.core_stream_gb_s;
      break;
    case Flow::host_fused_adam:
      traffic[graph.memory()] = 1;
      traffic[graph.cores()] = 1 / constants.core_adam_gb_s;
      break;
    default:
      broken_invariant("the flow is one rank's");
  }
  return traffic;
}

Plan plan_host(const Transfer& transfer, double rate, const topology::Constants& constants) {
  const Flow flow = host_flow(transfer.kind);
  double launch_us = constants.python_launch_us, latency_us = 0;
  if (flow <= Flow::download_pageable) {
    launch_us = constants.copy_launch_us;
    latency_us = constants.copy_us;
  } else if (flow <= Flow::nvme_write) {
    latency_us = constants.nvme_us;
  }
  if (flow == Flow::upload_pageable || flow == Flow::download_pageable) {
    rate = std::min(rate * constants.pageable_ratio, constants.pageable_limit_gb_s * 1e9);
  }
  // At this pace each rank ends with the busiest, and the links that they share carry the same sum.
  rate /= transfer.imbalance;
  return {.launch = constants.host_time(launch_us),
          .latency = from_seconds(latency_us * 1e-6),
          .work = transfer.bytes,
          .cap = std::max<Rate>(std::llround(rate), 1),
          .pattern = pattern_of(flow)};
}

}  // namespace shardsim::cost
