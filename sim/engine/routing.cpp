#include "sim/engine/routing.hpp"

#include <algorithm>
#include <map>

#include "sim/engine/partition.hpp"

namespace shardsim::engine {
namespace {

void fold_ranks(Routing& routing, const program::Program& program, const Classes& classes,
                const std::vector<cost::RankPlace>& places, const cost::Costs& costs) {
  std::map<cost::DeviceKind, std::size_t> table_of;
  for (const std::uint32_t rank : classes.first) {
    const cost::RankPlace& place = places[rank];
    const auto [table, added] = table_of.try_emplace(place.kind, routing.device_kinds.size());
    if (added) routing.device_kinds.push_back(place.kind);
    routing.ranks.push_back({.first_rank = int(rank),
                             .role = program.role_of_rank[rank],
                             .slowdown = place.slowdown,
                             .device = costs.device(place.kind),
                             .kernel_costs = table->second});
  }
  for (const std::uint32_t number : classes.of) ++routing.ranks[number].ranks;
}

/// A class of rank sets loads the first link of each class with the weights of all its members.
/// Gives each class's first route.
std::vector<std::uint32_t> fold_routes(Routing& routing, const Participants& rank_sets,
                                       const Partition& partition, const cost::Costs& costs) {
  for (const std::uint32_t link : partition.links.first) {
    routing.link_rates.push_back(costs.link_rate(cost::LinkId(link)));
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
      rank_sets.each_load(
          rank_sets.all[rank_set].first_route + i, [&](std::size_t link, std::int64_t weight) {
            const std::uint32_t alike = partition.links.of[link];
            if (partition.links.first[alike] == link)
              loads[first_route[number] + i].push_back({cost::LinkId(alike), weight});
          });
    }
  }
  for (auto& route : loads) routing.routes.emplace_back(std::move(route), routing.link_rates);
  return first_route;
}

void connect_ports(Routing& routing, const Participants& rank_sets, const Classes& classes,
                   const std::vector<std::uint32_t>& first_route) {
  for (std::size_t number = 0; number < classes.first.size(); ++number) {
    routing.channels.push_back(
        {rank_sets.all[classes.first[number]].costs_of_shape, first_route[number]});
  }
  for (RankClass& rank : routing.ranks) {
    for (const Family& family : rank_sets.families) {
      const auto channel = [&](bool receiving) {
        return classes.of[family.first_rank_set + family.rank_set_of(rank.first_rank, receiving)];
      };
      if (family.kind == Family::Kind::local) {
        // Copies on different streams run side by side, so each stream has its own channel.
        const ChannelClass copies = routing.channels[channel(false)];
        for (std::size_t stream = 0; stream < program::stream_count; ++stream) {
          rank.channel_of_port.push_back(append<std::uint32_t>(routing.channels, copies));
        }
        continue;
      }
      rank.channel_of_port.push_back(channel(false));
      if (family.kind == Family::Kind::send) rank.channel_of_port.push_back(channel(true));
    }
    for (const std::uint32_t channel : rank.channel_of_port) ++routing.channels[channel].members;
  }
}

bool has_same_rank_sets(const Family& a, const Family& b) {
  return a.kind == b.kind && a.stride == b.stride && a.size == b.size && a.offset == b.offset;
}

}  // namespace

Routing::Routing(const program::Program& program, const std::vector<Family>& families,
                 cost::Costs& costs, bool fold)
    : folded_(fold), families_(families) {
  std::vector<cost::RankPlace> places(program.role_of_rank.size());
  node_of_rank.resize(places.size());
  for (std::size_t rank = 0; rank < places.size(); ++rank) {
    places[rank] = costs.place(int(rank));
    node_of_rank[rank] = places[rank].node;
  }
  Participants rank_sets(families, costs);
  Partition partition = fold ? equitable_partition(program, rank_sets, places, costs)
                             : identity_partition(program, rank_sets, costs);
  fold_ranks(*this, program, partition.ranks, places, costs);
  connect_ports(*this, rank_sets, partition.rank_sets,
                fold_routes(*this, rank_sets, partition, costs));
  class_of_rank = std::move(partition.ranks.of);
  split_by = std::move(partition.split_by);
  shapes_ = std::move(rank_sets.shapes);
  transfer_costs = std::move(rank_sets.transfer_costs);
}

std::optional<Routing> Routing::adapted_to(const program::Program& program,
                                           const std::vector<Family>& families, cost::Costs& costs,
                                           bool fold) const {
  const auto role_of = [&](std::uint32_t number) { return ranks[number].role; };
  if (fold != folded_ || !std::ranges::equal(families, families_, has_same_rank_sets) ||
      !std::ranges::equal(class_of_rank, program.role_of_rank, {}, role_of))
    return std::nullopt;
  std::vector<TransferCosts> own;
  own.reserve(shapes_.size());
  for (const auto& [family, shape] : shapes_) {
    own.push_back(costs_of(families[family], shape, costs));
    if (own.back().patterns != transfer_costs[own.size() - 1].patterns) return std::nullopt;
  }
  Routing adapted = *this;
  adapted.transfer_costs = std::move(own);
  return adapted;
}

}  // namespace shardsim::engine
