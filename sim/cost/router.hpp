// Lays transfers on the links of a cluster. Traffic is worked out once for each set of GPUs in a
// type of node, and then repeated.
#pragma once

#include <deque>
#include <map>
#include <tuple>

#include "sim/cost/collectives.hpp"
#include "sim/cost/segment.hpp"

namespace shardsim::cost {

class Router {
 public:
  /// The members of a rank set on one node.
  struct Piece {
    int segment = 0, node = 0;
    int island_ranks = 0;  ///< The members in its NVLink domain.

    [[nodiscard]] bool is_like(const Piece& other) const {
      return segment == other.segment && island_ranks == other.island_ranks;
    }
  };

  explicit Router(const topology::Placement& placement) : placement_(placement) {}

  /// In the order of their nodes. Valid until the next call of any function here.
  const std::vector<Piece>& pieces(const RankSet& rank_set);
  [[nodiscard]] const Segment& segment(int id) const { return segments_[id]; }

  Communicator communicator(const RankSet& rank_set);
  /// The rate at which a rank's own transfer fills its busiest link.
  double host_rate(int rank, Flow flow);
  void loads(const RankSet& rank_set, Flow flow, const LoadSink& out);

 private:
  /// Traffic in the engine's units, and what follows from it.
  struct Usage {
    std::vector<Load> loads;  ///< On the links of node 0.
    double rate = 0;
    std::vector<double> nic_shares;  ///< Of the payload, out of each NIC.
  };
  /// A flow and up to four numbers that its traffic depends on.
  using Key = std::tuple<Flow, int, int, int, int>;

  template <typename Make>
  const Usage& usage(const Key& key, int type, Make&& make);
  const Usage& collective_usage(const Piece& piece, Flow flow, int ranks, int islands);
  const Usage& host_usage(const topology::Seat& seat, Flow flow);
  const Usage& send_usage(const topology::Seat& self, const topology::Seat& other,
                          topology::Direction direction);
  double send_rate(int from, int to);

  void place(const Usage& usage, int type, int node, const LoadSink& out) const;
  void place_uplinks(const Usage& usage, int node, topology::Direction direction, double share,
                     const LoadSink& out) const;
  void send_loads(int from, int to, const LoadSink& out);
  void spine_loads(Flow flow, int ranks, const LoadSink& out);

  const topology::Placement& placement_;
  std::deque<Segment> segments_;
  std::map<std::pair<int, std::uint64_t>, int> segment_ids_;
  std::map<Key, Usage> usages_;
  std::vector<Piece> pieces_;
  int islands_ = 0;  ///< Of `pieces_`.
};

}  // namespace shardsim::cost
