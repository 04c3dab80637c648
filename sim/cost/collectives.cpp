#include "sim/cost/collectives.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sim/cost/kernels.hpp"

namespace shardsim::cost {
namespace {

using topology::Constants;
using topology::Path;

/// Below this many bytes for each channel NCCL sheds channels: 512 threads x 64 B (enqueue.cc).
constexpr double channel_bytes = 32 * KiB;
/// PAT reaches this share of a ring's bandwidth.
constexpr double pat_ratio = 0.75;

/// Times are in microseconds here, as in NCCL.
struct Protocol {
  double hop = 0;          ///< Within an island.
  double network_hop = 0;  ///< Between islands.
  double network_step =
      0;                   ///< The least that a step of a ring takes once a proxy thread drives it.
  double ratio = 1;        ///< Of the Simple protocol's bandwidth; 0 if it cannot be used.
  bool pipelined = false;  ///< Whether it moves chunks large enough for a pipeline to have to fill.
};

struct Candidate {
  Flow flow = Flow::ring;
  double latency = std::numeric_limits<double>::max(), work = 0, rate = 1;
  [[nodiscard]] double time() const { return latency + work / rate * 1e6; }
};

/// Each channel is a thread block that holds an SM. NCCL doubles what it takes to fill the links.
double channels(const Communicator& group, const Constants& constants) {
  const double searched = std::ceil(group.ring_rate / (constants.channel_gb_s * 1e9));
  return std::min(2 * searched, constants.max_channels);
}

bool has_nvls(const Communicator& group, const Constants& constants) {
  return constants.nvls_ratio > 0 && group.switched && group.island_ranks > 2;
}

class Tuner {
 public:
  Tuner(const Communicator& group, const Transfer& transfer, const Constants& constants)
      : group_(group),
        transfer_(transfer),
        constants_(constants),
        bytes_(static_cast<double>(transfer.bytes)) {}

  Candidate best(const topology::NcclSettings& settings) {
    if (transfer_.kind == TransferKind::all_to_all || transfer_.kind == TransferKind::shift ||
        transfer_.kind == TransferKind::send) {
      point_to_point();
      return best_;
    }
    const bool reduces = transfer_.kind == TransferKind::all_reduce;
    for (const Protocol& protocol : {simple(), ll(), ll128()}) {
      if (protocol.ratio <= 0) continue;
      ring(protocol);
      if (reduces && spans() && !settings.ring_only) tree(protocol);
      if (settings.simple_only) break;
    }
    if (settings.ring_only) return best_;
    if (reduces && !transfer_.averages && has_nvls(group_, constants_)) nvls();
    if (!reduces && transfer_.kind != TransferKind::broadcast && group_.island_ranks == 1) pat();
    return best_;
  }

 private:
  [[nodiscard]] bool spans() const { return group_.islands > 1; }
  [[nodiscard]] double depth() const { return std::floor(std::log2(group_.islands)); }
  [[nodiscard]] double hop(double nvlink_us) const {
    return group_.path == Path::nvlink ? nvlink_us : nvlink_us * constants_.pcie_hop_ratio;
  }

  [[nodiscard]] Protocol ll() const {
    return {hop(constants_.ll_hop_us), constants_.network_hop_us, constants_.network_step_us,
            spans() ? constants_.network_ll_ratio : constants_.ll_ratio};
  }
  [[nodiscard]] Protocol ll128() const {
    const bool allowed = group_.path == Path::nvlink && (!spans() || group_.gpudirect);
    const double ratio = spans() ? constants_.network_ll128_ratio : constants_.ll128_ratio;
    return {hop(constants_.ll128_hop_us), constants_.network_hop_us + constants_.ll128_hop_us,
            constants_.network_step_us, allowed ? ratio : 0};
  }
  [[nodiscard]] Protocol simple() const {
    const double slower = constants_.network_simple_ratio;
    return {hop(constants_.simple_hop_us), constants_.network_hop_us * slower,
            constants_.network_step_us * slower, 1, true};
  }

  /// A pipeline with the best chunk size takes (sqrt(a) + sqrt(t))^2: the cross term is its fill.
  void offer(Candidate candidate, bool pipelined) {
    if (pipelined)
      candidate.latency +=
          std::sqrt(constants_.pipeline_us * candidate.work / candidate.rate * 1e6);
    if (candidate.time() < best_.time()) best_ = candidate;
  }

  void ring(const Protocol& protocol) {
    const double laps = transfer_.kind == TransferKind::all_reduce ? 2 : 1;
    const double n = group_.ranks, crossings = group_.islands - 1;
    const double inside = spans() ? std::max(protocol.hop, protocol.network_step) : protocol.hop;
    const double lap = (n - 1 - crossings) * inside + crossings * protocol.network_hop;
    const double work =
        transfer_.kind == TransferKind::broadcast ? bytes_ : laps * bytes_ * (n - 1) / n;
    offer({Flow::ring, constants_.collective_us + laps * lap, work,
           group_.ring_rate * protocol.ratio},
          protocol.pipelined);
  }

  void tree(const Protocol& protocol) {
    const double height = (group_.island_ranks - 1) * protocol.hop + depth() * protocol.network_hop;
    offer({Flow::tree, constants_.collective_us + 2 * height, 2 * bytes_,
           group_.tree_rate * protocol.ratio},
          protocol.pipelined);
  }

  void nvls() {
    offer({Flow::nvls, constants_.nvls_us + 2 * depth() * simple().network_hop, 2 * bytes_,
           group_.nvls_rate},
          true);
  }

  /// Parallel aggregated trees: logarithmic hops, and a step for each rank.
  void pat() {
    const double n = group_.ranks;
    const Protocol protocol = simple();
    offer({Flow::ring, constants_.collective_us + depth() * protocol.network_hop + n * protocol.hop,
           bytes_ * (n - 1) / n, group_.ring_rate * pat_ratio},
          true);
  }

  void point_to_point() {
    const double n = group_.ranks;
    Candidate candidate{Flow::send, constants_.send_us + (spans() ? simple().network_hop : 0),
                        bytes_, group_.send_rate};
    if (transfer_.kind == TransferKind::shift) {
      candidate.flow = Flow::ring;
      candidate.rate = std::min(group_.send_rate, group_.ring_rate);
    } else if (transfer_.kind == TransferKind::all_to_all) {
      candidate.flow = Flow::exchange;
      candidate.latency += (group_.island_ranks - 1) * ll().hop / 2 +
                           (n - group_.island_ranks) * constants_.network_peer_us;
      candidate.work *= (n - 1) / n;
      candidate.rate = group_.exchange_rate;
    }
    offer(candidate, true);
  }

  const Communicator& group_;
  const Transfer& transfer_;
  const Constants& constants_;
  double bytes_;
  Candidate best_;
};

/// Compute loses the SMs that the channels hold, and with them some memory bandwidth and power.
int compute_drag(const Communicator& group, const Transfer& transfer, const Constants& constants) {
  const double held =
      std::min({channels(group, constants),
                std::ceil(static_cast<double>(transfer.bytes) / channel_bytes), group.sms / 2.0});
  const double drag = constants.overlap_floor + constants.overlap_drag * held / (group.sms - held);
  return static_cast<int>(std::lround(1000 * drag));
}

}  // namespace

Plan plan_collective(const Communicator& communicator, const Transfer& transfer,
                     const Constants& constants, const topology::NcclSettings& settings) {
  Plan plan{.launch = constants.host_time(constants.collective_launch_us), .cap = 1};
  if (communicator.ranks == 1) return plan;
  const Candidate best = Tuner(communicator, transfer, constants).best(settings);
  if (transfer.kind != TransferKind::send)
    plan.skew = from_seconds(constants.skew_us * slowest_of(communicator.ranks) * 1e-6);
  plan.latency = from_seconds(best.latency * 1e-6) + plan.skew;
  plan.work = std::llround(best.work);
  plan.cap = std::max<Rate>(std::llround(best.rate), 1);
  plan.pattern = pattern_of(best.flow);
  plan.compute_drag = compute_drag(communicator, transfer, constants);
  return plan;
}

Bytes buffer_bytes(const Communicator& communicator, const Constants& constants) {
  if (communicator.ranks == 1) return 0;
  double mib = constants.communicator_mib;
  // Staged connections keep their buffers on the host.
  if (communicator.path != Path::staged)
    mib += channels(communicator, constants) * constants.channel_mib;
  if (has_nvls(communicator, constants)) mib += constants.nvls_mib;
  return std::llround(mib) * MiB;
}

}  // namespace shardsim::cost
