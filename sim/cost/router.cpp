#include "sim/cost/router.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sim/cost/host.hpp"

namespace shardsim::cost {
namespace {

using topology::Direction;
using topology::NodeRange;
using topology::Path;
using topology::Seat;

void add_scaled(Traffic& sum, const Traffic& traffic, double scale) {
  for (std::size_t link = 0; link < sum.size(); ++link) sum[link] += traffic[link] * scale;
}

std::int64_t weight_of(double share) {
  // Rounding in two steps keeps sums that differ in their last bit from splitting equal links.
  return std::max<std::int64_t>((std::llround(share * weight_unit * 64) + 32) / 64, 1);
}

/// One node's traffic for a byte of a collective's work, with `p` of the `n` ranks in its island
/// and `m` islands.
Traffic collective_traffic(const topology::Placement& placement, const Segment& segment, Flow flow,
                           double p, double n, double m) {
  const topology::Constants& constants = placement.range(segment.type).constants;
  const double own = static_cast<double>(segment.gpus.size()) / p;  // Of the island's NICs.
  Traffic traffic(segment.ring.size());
  const auto add = [&](double inside, double across) {
    add_scaled(traffic, segment.ring, inside);
    add_scaled(traffic, segment.gates, across * own);
  };
  switch (flow) {
    case Flow::ring:  // Between islands, one hop in p leaves by a NIC.
      add(m > 1 ? (p - 1) / p : 1, m > 1 ? 1 : 0);
      break;
    case Flow::tree:  // Of the work 2S, each edge of a chain or a tree carries S each way.
      add((p - 1) / p / constants.tree_ratio, (m - 1) / m / (m > 2 ? constants.tree_ratio : 1));
      break;
    case Flow::nvls:  // A GPU sends S to the switch and its reduced S / p again.
      add((1 + 1 / p) / 2 / constants.nvls_ratio, (m - 1) / m / (m > 2 ? constants.tree_ratio : 1));
      break;
    default:  // Each of the n - 1 peers gets an equal part.
      if (segment.switched) {
        add((p - 1) / (n - 1) / constants.send_ratio, 0);
      } else {
        add_scaled(traffic, segment.exchange(placement), 1 / (n - 1) / constants.send_ratio);
      }
      if (m > 1) add_scaled(traffic, segment.scatter(placement), (n - p) / (n - 1));
  }
  return traffic;
}

}  // namespace

const std::vector<Router::Piece>& Router::pieces(const RankSet& rank_set) {
  pieces_.clear();
  const int stride = std::abs(rank_set.stride);
  int rank =
      rank_set.stride > 0 ? rank_set.first : rank_set.first + rank_set.stride * (rank_set.size - 1);
  ensure(rank >= 0 && rank + stride * (rank_set.size - 1) < placement_.ranks(),
         "a rank set's ranks exist");
  std::pair<int, std::uint64_t> previous{-1, 0};
  int id = 0;
  for (int left = rank_set.size; left > 0;) {
    const Seat seat = placement_.seat(rank);
    std::pair<int, std::uint64_t> key{seat.type, 0};
    const int gpus = placement_.type(seat.type).gpu_count();
    for (int gpu = seat.gpu; gpu < gpus && left > 0; gpu += stride, rank += stride, --left) {
      key.second |= std::uint64_t{1} << gpu;
    }
    if (key != previous) {
      const auto [entry, added] = segment_ids_.try_emplace(key, static_cast<int>(segments_.size()));
      if (added) segments_.emplace_back(placement_, key.first, key.second);
      id = entry->second;
      previous = key;
    }
    pieces_.push_back({id, seat.node, 0});
  }
  islands_ = 0;
  for (auto first = pieces_.begin(); first != pieces_.end(); ++islands_) {
    auto last = first;
    int ranks = 0;
    for (; last != pieces_.end() && placement_.domain(last->node) == placement_.domain(first->node);
         ++last) {
      ranks += static_cast<int>(segments_[last->segment].gpus.size());
    }
    for (; first != last; ++first) first->island_ranks = ranks;
  }
  return pieces_;
}

template <typename Make>
const Router::Usage& Router::usage(const Key& key, int type, Make&& make) {
  const auto [entry, added] = usages_.try_emplace(key);
  Usage& result = entry->second;
  if (!added) return result;
  const NodeRange& node = placement_.range(type);
  const Traffic traffic = make();
  result.rate = saturating_rate(traffic, node);
  result.nic_shares.resize(placement_.type(type).nics.size());
  for (std::size_t id = 0; id < traffic.size(); ++id) {
    if (traffic[id] <= 0) continue;
    result.loads.push_back({static_cast<LinkId>(id), weight_of(traffic[id])});
    const topology::Link& link = node.graph.links()[id];
    if (link.kind == topology::LinkKind::nic) result.nic_shares[link.index] = traffic[id];
  }
  return result;
}

const Router::Usage& Router::collective_usage(const Piece& piece, Flow flow, int ranks,
                                              int islands) {
  const Segment& members = segments_[piece.segment];
  return usage({flow, piece.segment, piece.island_ranks, ranks, islands}, members.type, [&] {
    return collective_traffic(placement_, members, flow, piece.island_ranks, ranks, islands);
  });
}

const Router::Usage& Router::host_usage(const Seat& seat, Flow flow) {
  return usage({flow, seat.type, seat.gpu, 0, 0}, seat.type,
               [&] { return host_traffic(placement_, seat.type, seat.gpu, flow); });
}

/// The part of a send that lies in the node of `self`.
const Router::Usage& Router::send_usage(const Seat& self, const Seat& other, Direction direction) {
  constexpr int over_nvlink = -1, over_network = -2;
  int peer = other.gpu;
  if (self.node != other.node) {
    peer =
        placement_.domain(self.node) == placement_.domain(other.node) ? over_nvlink : over_network;
  }
  return usage(
      {Flow::send, self.type, self.gpu, peer, static_cast<int>(direction)}, self.type, [&] {
        const NodeRange& node = placement_.range(self.type);
        Traffic traffic(node.graph.links().size());
        if (peer == over_network) {
          add_network(traffic, node, self.gpu, direction, 1);
        } else {
          add_route(traffic, node,
                    peer == over_nvlink
                        ? topology::Route{Path::nvlink, {node.graph.port(self.gpu, direction)}}
                        : node.graph.between(self.gpu, peer),
                    1 / node.constants.send_ratio);
        }
        return traffic;
      });
}

double Router::send_rate(int from, int to) {
  const Seat sender = placement_.seat(from), receiver = placement_.seat(to);
  const double rate = send_usage(sender, receiver, Direction::out).rate;
  return sender.node == receiver.node
             ? rate
             : std::min(rate, send_usage(receiver, sender, Direction::in).rate);
}

double Router::host_rate(int rank, Flow flow) {
  return host_usage(placement_.seat(rank), flow).rate;
}

Communicator Router::communicator(const RankSet& rank_set) {
  pieces(rank_set);
  constexpr double unlimited = std::numeric_limits<double>::max();
  Communicator group{
      .ranks = rank_set.size, .islands = islands_, .sms = std::numeric_limits<int>::max()};
  if (rank_set.size == 1) return group;
  group.ring_rate = group.tree_rate = group.nvls_rate = group.exchange_rate = unlimited;
  // A shift is as slow as its hop from the last member to the first, which is the longest.
  const int last = rank_set.first + rank_set.stride * (rank_set.size - 1);
  group.send_rate =
      rank_set.size == 2 ? send_rate(rank_set.first, last) : send_rate(last, rank_set.first);
  const Piece* before = nullptr;
  for (const Piece& piece : pieces_) {
    if (before != nullptr && before->is_like(piece)) continue;
    before = &piece;
    const Segment& members = segments_[piece.segment];
    group.island_ranks = std::max(group.island_ranks, piece.island_ranks);
    group.path = std::max(group.path, members.ring_path);
    group.gpudirect = group.gpudirect && members.network_path == Path::direct;
    group.switched = group.switched && members.switched;
    group.sms = std::min(group.sms, placement_.type(members.type).gpu.sms);
    const auto limit = [&](double& rate, Flow flow) {
      rate = std::min(rate, collective_usage(piece, flow, rank_set.size, islands_).rate);
    };
    limit(group.ring_rate, Flow::ring);
    limit(group.exchange_rate, Flow::exchange);
    if (islands_ > 1) limit(group.tree_rate, Flow::tree);
    if (placement_.range(members.type).constants.nvls_ratio > 0) {
      limit(group.nvls_rate, Flow::nvls);
    } else {
      group.switched = false;
    }
  }
  return group;
}

void Router::place(const Usage& usage, int type, int node, const LoadSink& out) const {
  out(usage.loads, placement_.first_link(type, node));
}

void Router::place_uplinks(const Usage& usage, int node, Direction direction, double share,
                           const LoadSink& out) const {
  for (int nic = 0; nic < static_cast<int>(usage.nic_shares.size()); ++nic) {
    if (usage.nic_shares[nic] * share <= 0) continue;
    const Load load{.weight = weight_of(usage.nic_shares[nic] * share)};
    out({&load, 1}, placement_.uplink(node, nic, direction));
  }
}

void Router::send_loads(int from, int to, const LoadSink& out) {
  const Seat sender = placement_.seat(from), receiver = placement_.seat(to);
  const Usage& leaving = send_usage(sender, receiver, Direction::out);
  place(leaving, sender.type, sender.node, out);
  if (sender.node == receiver.node) return;
  const Usage& arriving = send_usage(receiver, sender, Direction::in);
  place(arriving, receiver.type, receiver.node, out);
  if (!placement_.has_spine()) return;
  // With NVLink, NCCL moves data to the receiver's rail before it leaves the node (PXN).
  const bool changes_rail = placement_.machine().network.rails &&
                            !placement_.type(sender.type).has_nvlink() &&
                            leaving.nic_shares != arriving.nic_shares;
  if (placement_.leaf(sender.node) == placement_.leaf(receiver.node) && !changes_rail) return;
  place_uplinks(leaving, sender.node, Direction::out, 1, out);
  place_uplinks(arriving, receiver.node, Direction::in, 1, out);
}

/// Rings and trees visit the nodes in order, so they enter and leave each leaf once. An exchange
/// sends up whatever is meant for another leaf.
void Router::spine_loads(Flow flow, int ranks, const LoadSink& out) {
  for (auto first = pieces_.begin(); first != pieces_.end();) {
    auto last = first;
    int below = 0;
    for (; last != pieces_.end() && placement_.leaf(last->node) == placement_.leaf(first->node);
         ++last) {
      below += static_cast<int>(segments_[last->segment].gpus.size());
    }
    if (below == ranks) return;
    for (; first != last; ++first) {
      const double remote = ranks - first->island_ranks;
      const double share =
          std::min(1.0, flow == Flow::exchange ? (ranks - below) / remote
                                               : static_cast<double>(first->island_ranks) / below);
      for (const Direction direction : {Direction::out, Direction::in}) {
        place_uplinks(collective_usage(*first, flow, ranks, islands_), first->node, direction,
                      share, out);
      }
    }
  }
}

void Router::loads(const RankSet& rank_set, Flow flow, const LoadSink& out) {
  if (flow > Flow::send) {
    const Seat seat = placement_.seat(rank_set.first);
    place(host_usage(seat, flow), seat.type, seat.node, out);
  } else if (rank_set.size > 1 && flow == Flow::send) {
    send_loads(rank_set.first, rank_set.first + rank_set.stride, out);
  } else if (rank_set.size > 1) {
    const Piece* before = nullptr;
    const Usage* usage = nullptr;
    for (const Piece& piece : pieces(rank_set)) {
      if (before == nullptr || !before->is_like(piece))
        usage = &collective_usage(piece, flow, rank_set.size, islands_);
      before = &piece;
      place(*usage, segments_[piece.segment].type, piece.node, out);
    }
    if (placement_.has_spine() && islands_ > 1) spine_loads(flow, rank_set.size, out);
  }
}

}  // namespace shardsim::cost
