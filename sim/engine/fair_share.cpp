#include "sim/engine/fair_share.hpp"

#include <algorithm>

namespace shardsim::engine {

Route::Route(std::vector<cost::Load> unmerged, std::span<const Rate> link_rates) {
  std::sort(unmerged.begin(), unmerged.end(),
            [](const cost::Load& a, const cost::Load& b) { return a.link < b.link; });
  for (const cost::Load& load : unmerged) {
    if (load.weight == 0) continue;
    if (loads.empty() || loads.back().link != load.link) loads.push_back({load.link, 0});
    loads.back().weight += load.weight;
  }
  for (const cost::Load& load : loads) {
    const auto rate = __int128_t{link_rates[index(load.link)]} * cost::weight_unit / load.weight;
    if (rate < alone) alone = Rate(rate);
  }
}

FairShare::FairShare(std::span<const Rate> link_rates, std::size_t flows)
    : links_(link_rates.size()), flows_(flows) {
  for (std::size_t link = 0; link < links_.size(); ++link) {
    links_[link].capacity = Wide{link_rates[link]} * cost::weight_unit;
  }
}

/// Queues a link whose flows changed, unless it limited none of them and still does not.
inline void FairShare::review(cost::LinkId id) {
  Link& link = links_[index(id)];
  const bool crowded = link.users.size() > 1 && link.next_step > link.capacity;
  if (link.queued || (link.level == slack && !crowded)) return;
  link.queued = true;
  queue_.push_back(id);
}

inline void FairShare::note_change(std::uint32_t flow) {
  if (flows_[flow].changed) return;
  flows_[flow].changed = true;
  changed_.push_back(flow);
}

inline Rate FairShare::demand(const Flow& flow, const Link* without) const {
  Rate rate = flow.cap;
  for (const cost::Load& load : flow.route->loads) {
    const Link& link = links_[index(load.link)];
    if (&link != without) rate = std::min(rate, link.level);
  }
  return rate;
}

void FairShare::add(std::uint32_t id, const Route& route, Rate cap) {
  Flow& flow = flows_[id];
  flow.route = &route;
  flow.cap = std::min(cap, route.alone);
  flow.rate = demand(flow, nullptr);
  flow.bottlenecks = 0;
  note_change(id);
  for (const cost::Load& load : route.loads) {
    Link& link = links_[index(load.link)];
    link.users.push_back({id, load.weight});
    link.next_step += Wide{load.weight} * (flow.rate + 1);
    flow.bottlenecks += int{link.level == flow.rate};
    review(load.link);
  }
}

void FairShare::remove(std::uint32_t id) {
  Flow& flow = flows_[id];
  for (const cost::Load& load : flow.route->loads) {
    Link& link = links_[index(load.link)];
    auto user = link.users.begin();
    while (user->flow != id) ++user;
    *user = link.users.back();
    link.users.pop_back();
    link.next_step -= Wide{load.weight} * (flow.rate + 1);
    review(load.link);
  }
  flow.route = nullptr;
}

void FairShare::set_rate(std::uint32_t id, Rate rate) {
  Flow& flow = flows_[id];
  const Rate rise = rate - flow.rate;
  flow.rate = rate;
  flow.bottlenecks = 0;
  note_change(id);
  for (const cost::Load& load : flow.route->loads) {
    Link& link = links_[index(load.link)];
    link.next_step += Wide{load.weight} * rise;
    flow.bottlenecks += int{link.level == rate};
    review(load.link);
  }
}

/// Fills one link with what the other links allow its flows. Repeating this in rounds fixes the
/// lowest level first, then the next, and so ends in the one max-min state.
void FairShare::level(Link& link) {
  std::int64_t rising = 0;
  for (User& user : link.users) {
    const Flow& flow = flows_[user.flow];
    const bool only_here = link.level == flow.rate && flow.bottlenecks == 1 && flow.rate < flow.cap;
    user.demand = only_here ? demand(flow, &link) : flow.rate;
    rising += user.weight;
  }
  std::sort(link.users.begin(), link.users.end(),
            [](const User& a, const User& b) { return a.demand < b.demand; });

  const Rate before = link.level;
  link.level = slack;
  Wide left = link.capacity;
  Rate passed = -1;
  for (const User& user : link.users) {
    if (link.users.size() > 1 && user.demand > passed && Wide{rising} * (user.demand + 1) > left) {
      link.level = Rate(left / rising);
      break;
    }
    passed = user.demand;
    left -= Wide{user.weight} * user.demand;
    rising -= user.weight;
  }

  for (const User& user : link.users) {
    Flow& flow = flows_[user.flow];
    if (const Rate rate = std::min(user.demand, link.level); rate != flow.rate) {
      set_rate(user.flow, rate);
    } else {
      flow.bottlenecks += int{link.level == rate} - int{before == rate};
    }
  }
}

std::span<const std::uint32_t> FairShare::take_changes() {
  reported_.clear();
  for (const std::uint32_t id : changed_) {
    flows_[id].changed = false;
    if (flows_[id].route != nullptr) reported_.push_back(id);
  }
  changed_.clear();
  return reported_;
}

std::span<const std::uint32_t> FairShare::solve() {
  while (!queue_.empty()) {
    round_.swap(queue_);
    for (const cost::LinkId id : round_) {
      level(links_[index(id)]);
      links_[index(id)].queued = false;
    }
    round_.clear();
  }
  return take_changes();
}

std::span<const std::uint32_t> FairShare::solve_in_full() {
  std::vector<std::uint32_t> rising;
  std::vector<Wide> left(links_.size()), weight(links_.size());
  for (std::uint32_t id = 0; id < flows_.size(); ++id) {
    if (flows_[id].route == nullptr) continue;
    rising.push_back(id);
    for (const cost::Load& load : flows_[id].route->loads) {
      left[index(load.link)] = links_[index(load.link)].capacity;
      weight[index(load.link)] += load.weight;
    }
  }
  std::vector<Rate> bound(flows_.size());
  while (!rising.empty()) {
    Rate lowest = slack;
    for (const std::uint32_t id : rising) {
      Wide rate = flows_[id].cap;
      for (const cost::Load& load : flows_[id].route->loads) {
        rate = std::min(rate, left[index(load.link)] / weight[index(load.link)]);
      }
      bound[id] = Rate(rate);
      lowest = std::min(lowest, bound[id]);
    }
    std::erase_if(rising, [&](std::uint32_t id) {
      if (bound[id] != lowest) return false;
      set_rate(id, lowest);
      for (const cost::Load& load : flows_[id].route->loads) {
        left[index(load.link)] -= Wide{load.weight} * lowest;
        weight[index(load.link)] -= load.weight;
      }
      return true;
    });
  }
  return take_changes();
}

}  // namespace shardsim::engine
