#include "sim/engine/layout.hpp"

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
void cover(const Layout& layout, std::size_t block, std::vector<bool>& seen, RoleSlots& slots) {
  if (seen[block]) return;
  seen[block] = true;
  for (const auto [op, stream, a, b] : layout.program.blocks[block]) {
    if (op == program::Op::call || op == program::Op::repeat) cover(layout, a, seen, slots);
    if (op != program::Op::alloc && op != program::Op::move) continue;
    const BufferInfo& buffer = layout.buffers[op == program::Op::alloc ? a : b];
    RoleSlots::Range& range = buffer.framed ? slots.framed : slots.plain;
    range.begin = range.end == 0 ? buffer.slot : std::min(range.begin, buffer.slot);
    range.end = std::max(range.end, buffer.slot + 1);
  }
}

void index_buffers(Layout& layout) {
  const program::Program& program = layout.program;
  RoleSlots all;
  layout.buffers.reserve(program.buffers.size());
  for (const program::Buffer& buffer : program.buffers) {
    const bool tensor =
        buffer.space == program::Space::device && buffer.category != Category::workspace;
    layout.buffers.push_back({buffer.bytes, tensor ? round_up(buffer.bytes, min_block) : 0,
                              (buffer.framed ? all.framed : all.plain).end++, buffer.category,
                              buffer.space, buffer.framed});
  }
  if (program.roles.size() == 1) return layout.slots.push_back(all);
  for (const program::Role& role : program.roles) {
    RoleSlots& slots = layout.slots.emplace_back();
    std::vector<bool> seen(program.blocks.size());
    for (const program::BlockId block : role.blocks) cover(layout, index(block), seen, slots);
  }
}

void fold_ranks(Layout& layout, const Classes& classes, const std::vector<cost::RankPlace>& places,
                const cost::Costs& costs) {
  std::map<cost::DeviceKind, std::size_t> table_of;
  for (const std::uint32_t rank : classes.first) {
    const cost::RankPlace& place = places[rank];
    const auto [table, added] = table_of.try_emplace(place.kind, layout.kernel_costs.size());
    if (added) layout.kernel_costs.push_back(time_kernels(layout.program, costs, place.kind));
    layout.ranks.push_back({.first_rank = int(rank),
                            .role = layout.program.role_of_rank[rank],
                            .slowdown = place.slowdown,
                            .device = costs.device(place.kind),
                            .kernel_costs = table->second});
  }
  for (const std::uint32_t number : classes.of) ++layout.ranks[number].ranks;
}

/// A class of parties loads the first link of each class with the weights of all its members.
/// Gives each class's first route.
std::vector<std::uint32_t> fold_routes(Layout& layout, const Parties& parties,
                                       const Partition& partition, const cost::Costs& costs) {
  for (const std::uint32_t link : partition.links.first) {
    layout.link_rates.push_back(costs.link_rate(cost::LinkId(link)));
  }
  std::vector<std::uint32_t> first_route{0};
  for (const std::uint32_t party : partition.parties.first) {
    first_route.push_back(first_route.back() +
                          parties.tariffs[parties.all[party].tariff].patterns.size());
  }
  std::vector<std::vector<cost::Load>> loads(first_route.back());
  for (std::size_t party = 0; party < parties.all.size(); ++party) {
    const std::uint32_t number = partition.parties.of[party];
    for (std::uint32_t i = 0; i < first_route[number + 1] - first_route[number]; ++i) {
      for (const cost::Load& load : parties.route(parties.all[party].first_route + i)) {
        const std::uint32_t link = partition.links.of[index(load.link)];
        if (partition.links.first[link] != index(load.link)) continue;
        loads[first_route[number] + i].push_back({cost::LinkId(link), load.weight});
      }
    }
  }
  for (auto& route : loads) layout.routes.emplace_back(std::move(route), layout.link_rates);
  return first_route;
}

void connect_ports(Layout& layout, const Parties& parties, const Classes& classes,
                   const std::vector<std::uint32_t>& first_route) {
  for (std::size_t number = 0; number < classes.first.size(); ++number) {
    layout.channels.push_back({parties.all[classes.first[number]].tariff, first_route[number]});
  }
  for (RankClass& rank : layout.ranks) {
    for (const Family& family : parties.families) {
      const auto channel = [&](bool receiving) {
        return classes.of[family.first_party + family.party_of(rank.first_rank, receiving)];
      };
      if (family.kind == Family::Kind::local) {
        // Copies on different streams run side by side, so each stream has its own channel.
        const ChannelClass copies = layout.channels[channel(false)];
        for (std::size_t stream = 0; stream < program::stream_count; ++stream) {
          rank.channel_of_port.push_back(append<std::uint32_t>(layout.channels, copies));
        }
        continue;
      }
      rank.channel_of_port.push_back(channel(false));
      if (family.kind == Family::Kind::send) rank.channel_of_port.push_back(channel(true));
    }
    for (const std::uint32_t channel : rank.channel_of_port) ++layout.channels[channel].members;
  }
}

/// The times of a channel's plans on idle links, as Network would find them. None if one is so long
/// that a queue of them could overflow the clock.
std::vector<Duration> times_alone(const Layout& layout, const ChannelClass& channel) {
  std::vector<Duration> times;
  for (const cost::Plan& plan : layout.tariffs[channel.tariff].plans) {
    const Rate rate = std::min(plan.cap, layout.route(channel, plan.pattern).alone);
    if (rate <= 0 || plan.work / rate > 60) return {};
    const auto flowing = (__int128_t{plan.work} * Duration::period::den + rate - 1) / rate;
    times.push_back(std::max(plan.latency + Duration(std::int64_t(flowing)), Duration{1}));
  }
  return times;
}

void time_private_channels(Layout& layout, const Parties& parties) {
  constexpr int nobody = -1, several = -2;
  std::vector<int> user(layout.link_rates.size(), nobody);
  const auto each_link = [&](int id, auto visit) {
    const ChannelClass& channel = layout.channels[id];
    if (channel.members == 0) return;
    for (const cost::Pattern pattern : layout.tariffs[channel.tariff].patterns) {
      for (const cost::Load& load : layout.route(channel, pattern).loads) {
        visit(user[index(load.link)]);
      }
    }
  };
  for (int id = 0; id < std::ssize(layout.channels); ++id) {
    each_link(id, [&](int& by) { by = by == nobody || by == id ? id : several; });
  }
  for (int id = 0; id < std::ssize(layout.channels); ++id) {
    ChannelClass& channel = layout.channels[id];
    bool alone = channel.members > 0 && !layout.tariffs[channel.tariff].patterns.empty();
    each_link(id, [&](int by) { alone = alone && by == id; });
    if (alone) channel.times = times_alone(layout, channel);
  }
  for (const RankClass& rank : layout.ranks) {
    for (const Family& family : parties.families) {
      if (family.kind != Family::Kind::collective || !family.follows_compute) continue;
      ChannelClass& channel = layout.channels[rank.channel_of_port[family.first_port]];
      channel.solo = channel.members == 1 && !channel.times.empty();
    }
  }
}

}  // namespace

const Route& Layout::route(const ChannelClass& channel, cost::Pattern pattern) const {
  const std::vector<cost::Pattern>& patterns = tariffs[channel.tariff].patterns;
  const auto place = std::find(patterns.begin(), patterns.end(), pattern) - patterns.begin();
  return routes[channel.first_route + place];
}

Layout::Layout(const program::Program& source, cost::Costs& costs, bool fold) : program(source) {
  std::vector<cost::RankPlace> places(program.role_of_rank.size());
  node_of_rank.resize(places.size());
  for (std::size_t rank = 0; rank < places.size(); ++rank) {
    places[rank] = costs.place(int(rank));
    node_of_rank[rank] = places[rank].node;
  }
  Parties parties(program, costs);
  Partition partition = fold ? equitable_partition(program, parties, places, costs)
                             : identity_partition(program, parties, costs);
  index_buffers(*this);
  fold_ranks(*this, partition.ranks, places, costs);
  connect_ports(*this, parties, partition.parties, fold_routes(*this, parties, partition, costs));
  class_of_rank = std::move(partition.ranks.of);
  split_by = std::move(partition.split_by);
  bindings = std::move(parties.bindings);
  tariffs = std::move(parties.tariffs);
  time_private_channels(*this, parties);
}

}  // namespace shardsim::engine
