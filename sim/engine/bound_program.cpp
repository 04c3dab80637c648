#include "sim/engine/bound_program.hpp"

#include <algorithm>
#include <map>

#include "sim/engine/allocator.hpp"
#include "sim/engine/partition.hpp"

namespace shardsim::engine {
namespace {

std::vector<KernelCost> time_kernels(const program::Program& program, const cost::Costs& costs,
                                     cost::DeviceKind kind) {
  std::vector<KernelCost> table;
  table.reserve(program.kernels.size());
  for (const program::KernelOp& op : program.kernels) {
    const auto [launch, run] = costs.kernel(kind, op.kernel);
    Duration lead = launch;
    // n launches end no sooner than the first launch and all runs, or all launches and one run.
    if (const int n = op.kernel.launches; n > 1)
      lead = std::max(launch / n, launch + run / n - run);
    table.push_back({launch, run, lead, op.kernel.flops});
  }
  return table;
}

/// Widens `slots` to every buffer that a block, or one that it calls, brings to life.
void cover(const BoundProgram& bound, std::size_t block, std::vector<bool>& seen,
           RoleSlots& slots) {
  if (seen[block]) return;
  seen[block] = true;
  for (const auto [op, stream, a, b] : bound.program.blocks[block]) {
    if (op == program::Op::call || op == program::Op::repeat) cover(bound, a, seen, slots);
    if (op != program::Op::alloc && op != program::Op::move) continue;
    const BufferInfo& buffer = bound.buffers[op == program::Op::alloc ? a : b];
    RoleSlots::Range& range = buffer.framed ? slots.framed : slots.plain;
    range.begin = range.end == 0 ? buffer.slot : std::min(range.begin, buffer.slot);
    range.end = std::max(range.end, buffer.slot + 1);
  }
}

void index_buffers(BoundProgram& bound) {
  const program::Program& program = bound.program;
  RoleSlots all;
  bound.buffers.reserve(program.buffers.size());
  for (const program::Buffer& buffer : program.buffers) {
    const bool tensor =
        buffer.space == program::Space::device && buffer.category != Category::workspace;
    bound.buffers.push_back({buffer.bytes, tensor ? round_up(buffer.bytes, min_block) : 0,
                             (buffer.framed ? all.framed : all.plain).end++, buffer.category,
                             buffer.space, buffer.framed, buffer.owner});
  }
  if (program.roles.size() == 1) return bound.slots.push_back(all);
  for (const program::Role& role : program.roles) {
    RoleSlots& slots = bound.slots.emplace_back();
    std::vector<bool> seen(program.blocks.size());
    for (const program::BlockId block : role.blocks) cover(bound, index(block), seen, slots);
  }
}

void fold_ranks(BoundProgram& bound, const Classes& classes,
                const std::vector<cost::RankPlace>& places, const cost::Costs& costs) {
  std::map<cost::DeviceKind, std::size_t> table_of;
  for (const std::uint32_t rank : classes.first) {
    const cost::RankPlace& place = places[rank];
    const auto [table, added] = table_of.try_emplace(place.kind, bound.kernel_costs.size());
    if (added) bound.kernel_costs.push_back(time_kernels(bound.program, costs, place.kind));
    bound.ranks.push_back({.first_rank = int(rank),
                           .role = bound.program.role_of_rank[rank],
                           .slowdown = place.slowdown,
                           .device = costs.device(place.kind),
                           .kernel_costs = table->second});
  }
  for (const std::uint32_t number : classes.of) ++bound.ranks[number].ranks;
}

/// A class of rank sets loads the first link of each class with the weights of all its members.
/// Gives each class's first route.
std::vector<std::uint32_t> fold_routes(BoundProgram& bound, const Participants& rank_sets,
                                       const Partition& partition, const cost::Costs& costs) {
  for (const std::uint32_t link : partition.links.first) {
    bound.link_rates.push_back(costs.link_rate(cost::LinkId(link)));
  }
  std::vector<std::uint32_t> first_route{0};
  for (const std::uint32_t rank_set : partition.rank_sets.first) {
    first_route.push_back(
        first_route.back() +
        rank_sets.transfer_costs[rank_sets.all[rank_set].costs_of_shape].patterns.size());
  }
  std::vector<std::vector<cost::Load>> loads(first_route.back());
  for (std::size_t rank_set = 0; rank_set < rank_sets.all.size(); ++rank_set) {
    const std::uint32_t number = partition.rank_sets.of[rank_set];
    for (std::uint32_t i = 0; i < first_route[number + 1] - first_route[number]; ++i) {
      for (const cost::Load& load : rank_sets.route(rank_sets.all[rank_set].first_route + i)) {
        const std::uint32_t link = partition.links.of[index(load.link)];
        if (partition.links.first[link] != index(load.link)) continue;
        loads[first_route[number] + i].push_back({cost::LinkId(link), load.weight});
      }
    }
  }
  for (auto& route : loads) bound.routes.emplace_back(std::move(route), bound.link_rates);
  return first_route;
}

void connect_ports(BoundProgram& bound, const Participants& rank_sets, const Classes& classes,
                   const std::vector<std::uint32_t>& first_route) {
  for (std::size_t number = 0; number < classes.first.size(); ++number) {
    bound.channels.push_back(
        {rank_sets.all[classes.first[number]].costs_of_shape, first_route[number]});
  }
  for (RankClass& rank : bound.ranks) {
    for (const Family& family : rank_sets.families) {
      const auto channel = [&](bool receiving) {
        return classes.of[family.first_rank_set + family.rank_set_of(rank.first_rank, receiving)];
      };
      if (family.kind == Family::Kind::local) {
        // Copies on different streams run side by side, so each stream has its own channel.
        const ChannelClass copies = bound.channels[channel(false)];
        for (std::size_t stream = 0; stream < program::stream_count; ++stream) {
          rank.channel_of_port.push_back(append<std::uint32_t>(bound.channels, copies));
        }
        continue;
      }
      rank.channel_of_port.push_back(channel(false));
      if (family.kind == Family::Kind::send) rank.channel_of_port.push_back(channel(true));
    }
    for (const std::uint32_t channel : rank.channel_of_port) ++bound.channels[channel].members;
  }
}

/// The times of a channel's plans on idle links, as Flows would find them. None if one is so long
/// that a queue of them could overflow the clock.
std::vector<Duration> times_alone(const BoundProgram& bound, const ChannelClass& channel) {
  std::vector<Duration> times;
  for (const cost::Plan& plan : bound.transfer_costs[channel.costs_of_shape].plans) {
    const Rate rate = std::min(plan.cap, bound.route(channel, plan.pattern).alone);
    if (rate <= 0 || plan.work / rate > 60) return {};
    const auto flowing = (__int128_t{plan.work} * Duration::period::den + rate - 1) / rate;
    times.push_back(std::max(plan.latency + Duration(std::int64_t(flowing)), Duration{1}));
  }
  return times;
}

void time_private_channels(BoundProgram& bound, const Participants& rank_sets) {
  constexpr int nobody = -1, several = -2;
  std::vector<int> user(bound.link_rates.size(), nobody);
  const auto each_link = [&](int id, auto visit) {
    const ChannelClass& channel = bound.channels[id];
    if (channel.members == 0) return;
    for (const cost::Pattern pattern : bound.transfer_costs[channel.costs_of_shape].patterns) {
      for (const cost::Load& load : bound.route(channel, pattern).loads) {
        visit(user[index(load.link)]);
      }
    }
  };
  for (int id = 0; id < std::ssize(bound.channels); ++id) {
    each_link(id, [&](int& by) { by = by == nobody || by == id ? id : several; });
  }
  for (int id = 0; id < std::ssize(bound.channels); ++id) {
    ChannelClass& channel = bound.channels[id];
    bool alone =
        channel.members > 0 && !bound.transfer_costs[channel.costs_of_shape].patterns.empty();
    each_link(id, [&](int by) { alone = alone && by == id; });
    if (alone) channel.times = times_alone(bound, channel);
  }
  for (const RankClass& rank : bound.ranks) {
    for (const Family& family : rank_sets.families) {
      if (family.kind != Family::Kind::collective || !family.follows_compute) continue;
      ChannelClass& channel = bound.channels[rank.channel_of_port[family.first_port]];
      channel.solo = channel.members == 1 && !channel.times.empty();
    }
  }
}

}  // namespace

const Route& BoundProgram::route(const ChannelClass& channel, cost::Pattern pattern) const {
  const std::vector<cost::Pattern>& patterns = transfer_costs[channel.costs_of_shape].patterns;
  const auto place = std::find(patterns.begin(), patterns.end(), pattern) - patterns.begin();
  return routes[channel.first_route + place];
}

BoundProgram::BoundProgram(const program::Program& source, cost::Costs& costs, bool fold)
    : program(source) {
  std::vector<cost::RankPlace> places(program.role_of_rank.size());
  node_of_rank.resize(places.size());
  for (std::size_t rank = 0; rank < places.size(); ++rank) {
    places[rank] = costs.place(int(rank));
    node_of_rank[rank] = places[rank].node;
  }
  Participants rank_sets(program, costs);
  Partition partition = fold ? equitable_partition(program, rank_sets, places, costs)
                             : identity_partition(program, rank_sets, costs);
  index_buffers(*this);
  fold_ranks(*this, partition.ranks, places, costs);
  connect_ports(*this, rank_sets, partition.rank_sets,
                fold_routes(*this, rank_sets, partition, costs));
  class_of_rank = std::move(partition.ranks.of);
  split_by = std::move(partition.split_by);
  bindings = std::move(rank_sets.bindings);
  transfer_costs = std::move(rank_sets.transfer_costs);
  time_private_channels(*this, rank_sets);
}

}  // namespace shardsim::engine
