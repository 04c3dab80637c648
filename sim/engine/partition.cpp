#include "sim/engine/partition.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <unordered_map>

namespace shardsim::engine {
namespace {

/// A 64-bit hash of everything known so far about a rank, a rank set or a link. A sum of weighted
/// colours stands for the multiset of its terms.
using Colour = std::uint64_t;

/// The finaliser of SplitMix64.
constexpr Colour scramble(Colour x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}
constexpr Colour blend(Colour colour, std::uint64_t fact) {
  return scramble(colour * 0x9e3779b97f4a7c15 + fact + 1);
}

/// sum + colour x weight, modulo a prime. Modulo 2^64, a weight's factors of 2 would lose bits.
constexpr Colour add_weighted(Colour sum, Colour colour, std::int64_t weight) {
  constexpr Colour prime = (Colour{1} << 61) - 1;
  const __uint128_t wide = __uint128_t{colour} * std::uint64_t(weight) + sum;
  const Colour folded = (Colour(wide) & prime) + Colour(wide >> 61);
  return folded >= prime ? folded - prime : folded;
}

Classes classify(const std::vector<Colour>& colours) {
  Classes classes{.of = std::vector<std::uint32_t>(colours.size())};
  std::unordered_map<Colour, std::uint32_t> known;
  for (std::uint32_t i = 0; i < colours.size(); ++i) {
    if (i > 0 && colours[i] == colours[i - 1]) {
      classes.of[i] = classes.of[i - 1];
      continue;
    }
    const auto [entry, added] = known.try_emplace(colours[i], classes.first.size());
    if (added) classes.first.push_back(i);
    classes.of[i] = entry->second;
  }
  return classes;
}

Classes singletons(std::size_t count) {
  std::vector<std::uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return {numbers, numbers};
}

struct Colouring {
  const Participants& graph;
  std::vector<Colour> ranks, rank_sets, links;

  /// Calls visit(rank set, rank, end) for every member; `end` tells a receiver from its sender.
  template <typename Visit>
  void each_member(Visit visit) const {
    for (const Family& family : graph.families) {
      for (std::uint32_t number = 0; number < family.rank_sets; ++number) {
        const cost::RankSet rank_set = family.rank_set(int(number));
        for (int i = 0; i < rank_set.size; ++i) {
          visit(family.first_rank_set + number, rank_set.first + i * rank_set.stride,
                family.kind == Family::Kind::send ? i : 0);
        }
      }
    }
  }

  /// Calls visit(rank set, pattern, route) for every route.
  template <typename Visit>
  void each_route(Visit visit) const {
    for (std::size_t rank_set = 0; rank_set < rank_sets.size(); ++rank_set) {
      const std::size_t patterns =
          graph.transfer_costs[graph.all[rank_set].costs_of_shape].patterns.size();
      for (std::size_t i = 0; i < patterns; ++i) {
        visit(rank_set, i, graph.all[rank_set].first_route + i);
      }
    }
  }

  void recolour_rank_sets() {
    for (Colour& colour : rank_sets) colour = scramble(colour);
    each_member([&](std::size_t rank_set, int rank, int end) {
      rank_sets[rank_set] += blend(ranks[rank], end);
    });
    each_route([&](std::size_t rank_set, std::size_t, std::size_t route) {
      Colour sum = 0;
      graph.each_load(route, [&](std::size_t link, std::int64_t weight) {
        sum = add_weighted(sum, links[link], weight);
      });
      rank_sets[rank_set] = blend(rank_sets[rank_set], sum);
    });
  }

  void recolour_ranks_and_links() {
    each_member([&](std::size_t rank_set, int rank, int end) {
      ranks[rank] += blend(rank_sets[rank_set], end);
    });
    for (Colour& colour : ranks) colour = scramble(colour);

    each_route([&](std::size_t rank_set, std::size_t pattern, std::size_t route) {
      const Colour colour = blend(rank_sets[rank_set], pattern);
      graph.each_load(route, [&](std::size_t link, std::int64_t weight) {
        links[link] = add_weighted(links[link], colour, weight);
      });
    });
    for (Colour& colour : links) colour = scramble(colour);
  }
};

}  // namespace

Partition equitable_partition(const program::Program& program, const Participants& rank_sets,
                              const std::vector<cost::RankPlace>& places,
                              const cost::Costs& costs) {
  Partition partition;
  Colouring colours{rank_sets, std::vector<Colour>(places.size())};
  std::size_t rank_classes = 1;
  const auto note_split = [&](const char* cause) {
    partition.ranks = classify(colours.ranks);
    if (partition.ranks.first.size() > rank_classes) partition.split_by.push_back(cause);
    rank_classes = partition.ranks.first.size();
  };
  const auto colour_ranks = [&](const char* cause, auto property) {
    for (std::size_t rank = 0; rank < places.size(); ++rank) {
      colours.ranks[rank] = blend(colours.ranks[rank], property(rank));
    }
    note_split(cause);
  };
  colour_ranks("roles", [&](std::size_t rank) { return program.role_of_rank[rank]; });
  colour_ranks("devices", [&](std::size_t rank) { return index(places[rank].kind); });
  colour_ranks("stragglers",
               [&](std::size_t rank) { return std::bit_cast<Colour>(places[rank].slowdown); });
  colours.rank_sets.reserve(rank_sets.all.size());
  for (const Participants::RankSet& rank_set : rank_sets.all)
    colours.rank_sets.push_back(blend(0, rank_set.costs_of_shape));
  colours.links.resize(costs.link_count());
  for (std::size_t link = 0; link < colours.links.size(); ++link) {
    colours.links[link] = blend(0, costs.link_rate(cost::LinkId(link)));
  }

  // Ranks and links touch only rank sets, so all is stable once a round splits no rank set.
  for (std::size_t before = 0;; before = partition.rank_sets.first.size()) {
    colours.recolour_rank_sets();
    partition.rank_sets = classify(colours.rank_sets);
    if (partition.rank_sets.first.size() == before) break;
    colours.recolour_ranks_and_links();
  }
  note_split("links");
  partition.links = classify(colours.links);
  return partition;
}

Partition identity_partition(const program::Program& program, const Participants& rank_sets,
                             const cost::Costs& costs) {
  return {singletons(program.role_of_rank.size()), singletons(rank_sets.all.size()),
          singletons(costs.link_count())};
}

}  // namespace shardsim::engine
