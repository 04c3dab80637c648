// Weighted max-min sharing of links, in integers.
//
// All rates rise together, one byte per second at a time. A flow stops at its cap, or when one of
// its links cannot carry the next step of all the flows still rising on it: that rate is the link's
// level. So rate(f) = min(cap(f), levels of f's links), whatever the order of adding and removing.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "sim/cost/costs.hpp"

namespace shardsim::engine {

/// The links that a flow loads, each once.
struct Route {
  Route() = default;
  Route(std::vector<cost::Load> unmerged, std::span<const Rate> link_rates);

  std::vector<cost::Load> loads;
  Rate alone = std::numeric_limits<Rate>::max();  ///< The rate when no other flow is running.
};

class FairShare {
 public:
  /// Flows are numbered from 0 to `flows` - 1.
  FairShare(std::span<const Rate> link_rates, std::size_t flows);

  /// `route` must outlive the flow.
  void add(std::uint32_t flow, const Route& route, Rate cap);
  void remove(std::uint32_t flow);

  /// Revisits only the links whose flows changed, and what follows from them. Gives the flows whose
  /// rate may differ from that after the last solve; the list lasts until the next one.
  std::span<const std::uint32_t> solve();
  /// The plain twin of `solve`: progressive filling from nothing. Use one or the other throughout.
  std::span<const std::uint32_t> solve_in_full();

  [[nodiscard]] Rate rate(std::uint32_t flow) const { return flows_[flow].rate; }

 private:
  using Wide = __int128_t;
  static constexpr Rate slack = std::numeric_limits<Rate>::max();

  struct User {
    std::uint32_t flow = 0;
    std::int64_t weight = 0;
    Rate demand = 0;  ///< Its rate without this link, while the link is being levelled.
  };
  struct Link {
    Wide capacity = 0;
    Wide next_step = 0;  ///< The sum of weight x (rate + 1).
    Rate level = slack;  ///< Also `slack` under one flow, whose cap allows for the link.
    std::vector<User> users;
    bool queued = false;
  };
  struct Flow {
    const Route* route = nullptr;
    Rate cap = 0, rate = 0;
    int bottlenecks = 0;  ///< Its links whose level is its rate.
    bool changed = false;
  };

  void review(cost::LinkId id);
  void note_change(std::uint32_t flow);
  [[nodiscard]] Rate demand(const Flow& flow, const Link* without) const;
  void set_rate(std::uint32_t id, Rate rate);
  void level(Link& link);
  std::span<const std::uint32_t> take_changes();

  std::vector<Link> links_;
  std::vector<Flow> flows_;
  std::vector<cost::LinkId> queue_, round_;
  std::vector<std::uint32_t> changed_, reported_;
};

}  // namespace shardsim::engine
