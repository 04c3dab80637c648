#include "sim/cost/bind.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "sim/cost/host.hpp"
#include "sim/cost/kernels.hpp"
#include "sim/cost/router.hpp"

namespace shardsim::cost {
namespace {

/// A DeviceKind is a type of node.
class ClusterCosts final : public Costs {
 public:
  explicit ClusterCosts(topology::Cluster cluster)
      : cluster_(std::move(cluster)), placement_(cluster_.placement()), router_(placement_) {
    for (int type = 0; type < placement_.types(); ++type) {
      kernels_.emplace_back(placement_.type(type).gpu, placement_.range(type).constants,
                            cluster_.world_size());
    }
    for (const Straggler& straggler : cluster_.settings().stragglers) {
      slowdowns_.try_emplace(straggler.rank, 1).first->second *= straggler.slowdown;
    }
  }

  [[nodiscard]] RankPlace place(int rank) const override {
    const topology::Seat seat = placement_.seat(rank);
    const auto slow = slowdowns_.find(rank);
    return {static_cast<DeviceKind>(seat.type), seat.node,
            slow == slowdowns_.end() ? 1 : slow->second};
  }

  [[nodiscard]] Device device(DeviceKind kind) const override {
    const auto type = static_cast<int>(kind);
    const topology::Constants& constants = placement_.range(type).constants;
    return {.capacity = placement_.type(type).gpu.memory,
            .context = cluster_.gpu_context(type),
            .host_op = constants.host_time(constants.host_op_us),
            .event_op = constants.host_time(constants.event_us),
            .segment_alloc = constants.host_time(constants.cuda_malloc_us),
            .segment_free = constants.host_time(constants.cuda_free_us)};
  }

  [[nodiscard]] HostLimits host(int node) const override {
    const topology::NodeType& type = placement_.type(placement_.type_of_node(node));
    return {type.host_memory, type.nvme.capacity};
  }

  [[nodiscard]] std::size_t link_count() const override { return placement_.link_count(); }
  [[nodiscard]] Rate link_rate(LinkId link) const override {
    return placement_.link_rate(index(link));
  }

  [[nodiscard]] KernelTime kernel(DeviceKind kind, const Kernel& kernel) const override {
    return kernels_[index(kind)].time(kernel);
  }

  Shape shape(const RankSet& rank_set) override {
    if (rank_set.size > 1)
      return intern({placement_.seat(rank_set.first).type, router_.communicator(rank_set), {}});
    const topology::Seat seat = placement_.seat(rank_set.first);
    const auto [entry, added] =
        seat_shapes_.try_emplace(seat.type * topology::max_node_gpus + seat.gpu);
    if (added) {
      Facts facts{seat.type, {}, {}};
      for (std::size_t flow = index(Flow::upload); flow < flow_count; ++flow) {
        facts.host_rates[flow] = router_.host_rate(rank_set.first, static_cast<Flow>(flow));
      }
      limit_to_threads(facts);
      entry->second = intern(facts);
    }
    return entry->second;
  }

  Plan plan(Shape shape, const Transfer& transfer) override {
    const Facts& facts = shapes_[index(shape)];
    const topology::Constants& constants = placement_.range(facts.type).constants;
    if (transfer.kind <= TransferKind::send) {
      return plan_collective(facts.communicator, transfer, constants, placement_.machine().nccl);
    }
    ensure(facts.communicator.ranks == 1, "copies and host work are one rank's");
    return plan_host(transfer, facts.host_rates[index(host_flow(transfer.kind))], constants);
  }

  void loads(const RankSet& rank_set, Pattern pattern, const LoadSink& out) override {
    router_.loads(rank_set, static_cast<Flow>(pattern), out);
  }

  Bytes communicator_bytes(Shape shape) override {
    const Facts& facts = shapes_[index(shape)];
    return buffer_bytes(facts.communicator, placement_.range(facts.type).constants);
  }

 private:
  /// Everything that a rank set's plans depend on.
  struct Facts {
    int type;
    Communicator communicator;
    std::array<double, flow_count> host_rates;
    bool operator==(const Facts&) const = default;
  };

  /// A rank's work on the host is no faster than its own threads, even if other cores are idle.
  void limit_to_threads(Facts& facts) const {
    const topology::NodeType& node = placement_.type(facts.type);
    const topology::Constants& constants = placement_.range(facts.type).constants;
    const double ranks = std::min(node.gpu_count(), cluster_.world_size());
    const std::optional<int>& given = cluster_.settings().threads_per_rank;
    const double threads = given ? *given : node.cpu_cores / ranks;
    for (const auto& [flow, core_gb_s] : {std::pair{Flow::host_stream, constants.core_stream_gb_s},
                                          {Flow::host_fused_adam, constants.core_adam_gb_s}}) {
      double& rate = facts.host_rates[index(flow)];
      rate = std::min(rate, threads * core_gb_s * 1e9);
    }
  }

  /// A job has a handful of shapes.
  Shape intern(const Facts& facts) {
    const auto found = std::find(shapes_.begin(), shapes_.end(), facts);
    return found == shapes_.end() ? append<Shape>(shapes_, facts)
                                  : static_cast<Shape>(found - shapes_.begin());
  }

  topology::Cluster cluster_;
  const topology::Placement& placement_;
  Router router_;
  std::vector<KernelModel> kernels_;
  std::unordered_map<int, double> slowdowns_;
  std::unordered_map<int, Shape> seat_shapes_;
  std::vector<Facts> shapes_;
};

}  // namespace

std::unique_ptr<Costs> bind(const topology::Cluster& cluster) {
  return std::make_unique<ClusterCosts>(cluster);
}

std::map<LinkId, std::int64_t> link_weights(Costs& costs, const RankSet& rank_set,
                                            Pattern pattern) {
  std::map<LinkId, std::int64_t> weights;
  costs.loads(rank_set, pattern, [&](std::span<const Load> loads, std::size_t link_offset) {
    for (const Load& load : loads) weights[LinkId(link_offset + index(load.link))] += load.weight;
  });
  return weights;
}

double seconds_alone(Costs& costs, const RankSet& rank_set, const Transfer& transfer) {
  const Plan plan = costs.plan(costs.shape(rank_set), transfer);
  auto rate = static_cast<double>(plan.cap);
  for (const auto& [link, weight] : link_weights(costs, rank_set, plan.pattern)) {
    rate = std::min(rate, static_cast<double>(costs.link_rate(link)) * weight_unit /
                              static_cast<double>(weight));
  }
  return to_seconds(plan.latency - plan.skew) + static_cast<double>(plan.work) / rate;
}

}  // namespace shardsim::cost
