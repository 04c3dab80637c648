#include "tests/engine/toy.hpp"

namespace shardsim::engine {
namespace {

enum Link : std::uint8_t { port_out, uplink_out, uplink_in, nic_out, node_cores, link_kinds };
enum Way : std::uint8_t { ring, up, down, on_host };

Way way_of(TransferKind kind) {
  if (kind <= TransferKind::send) return ring;
  if (kind == TransferKind::upload) return up;
  return kind == TransferKind::download ? down : on_host;
}

}  // namespace

cost::RankPlace ToyCosts::place(int rank) const {
  return {.node = rank / per_node, .slowdown = stragglers.contains(rank) ? stragglers.at(rank) : 1};
}

std::size_t ToyCosts::link_count() const { return std::size_t(ranks) * link_kinds; }

Rate ToyCosts::link_rate(cost::LinkId link) const {
  if (degraded.contains(index(link))) return degraded.at(index(link));
  return std::array{port, uplink, uplink, nic, cores}[index(link) % link_kinds];
}

cost::KernelTime ToyCosts::kernel(cost::DeviceKind, const Kernel& kernel) const {
  return {launch * kernel.launches, Duration(kernel.flops)};
}

/// Whether the rank set spans nodes, which doubles its latency.
cost::Shape ToyCosts::shape(const cost::RankSet& rank_set) {
  const int last = rank_set.first + (rank_set.size - 1) * rank_set.stride;
  return cost::Shape(rank_set.first / per_node != last / per_node);
}

cost::Plan ToyCosts::plan(cost::Shape shape, const Transfer& transfer) {
  return {.launch = launch,
          .latency = latency * (1 + int(shape)),
          .work = transfer.bytes,
          .cap = cap,
          .pattern = cost::Pattern(way_of(transfer.kind)),
          .compute_drag = is_collective(transfer.kind) ? drag : 0};
}

void ToyCosts::loads(const cost::RankSet& rank_set, cost::Pattern pattern,
                     const cost::LoadSink& out) {
  const auto load = [&](Link kind, int owner) {
    const cost::Load one{cost::LinkId(kind), cost::weight_unit};
    out({&one, 1}, std::size_t(owner) * link_kinds);
  };
  if (Way(pattern) == up) return load(uplink_in, rank_set.first / 2);
  if (Way(pattern) == down) return load(uplink_out, rank_set.first / 2);
  if (Way(pattern) == on_host) return load(node_cores, rank_set.first / per_node);
  for (int i = 0; i < rank_set.size; ++i) {
    const int from = rank_set.first + i * rank_set.stride;
    const int to = rank_set.first + (i + 1) % rank_set.size * rank_set.stride;
    if (from / per_node == to / per_node) {
      load(port_out, from);
    } else {
      load(uplink_out, from / 2);
      load(nic_out, from / per_node);
      load(uplink_in, to / 2);
    }
  }
}

Job::Job(int ranks, int roles, const std::function<int(int)>& role_of) {
  costs.ranks = ranks;
  program().roles.resize(roles);
  for (int rank = 0; rank < ranks; ++rank) {
    program().role_of_rank.push_back(std::uint16_t(role_of ? role_of(rank) : rank % roles));
  }
}

void Job::section(const std::function<void(int)>& body, program::Section kind) {
  program().sections.push_back(kind);
  for (int role = 0; role < std::ssize(program().roles); ++role) {
    program().roles[role].blocks.push_back(block([&] { body(role); }));
  }
}

ClassResult Job::run(const std::function<void()>& body) {
  section([&](int) { body(); });
  return run().classes.front();
}

}  // namespace shardsim::engine
