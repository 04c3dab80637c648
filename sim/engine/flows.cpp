#include "sim/engine/flows.hpp"

#include <algorithm>
#include <tuple>

#include "sim/base/error.hpp"

namespace shardsim::engine {
namespace {

constexpr __int128_t ticks_per_second = Duration::period::den;

/// Members of an uneven all-to-all bring different sizes, and the largest decides.
auto burden(const cost::Plan& plan) {
  return std::tuple(plan.work, plan.latency, -plan.cap, plan.pattern, plan.compute_drag);
}

}  // namespace

Flows::Flows(const BoundProgram& bound, bool shortcuts)
    : bound_(bound),
      shortcuts_(shortcuts),
      channels_(bound.channels.size()),
      queue_(channels_.size()),
      shares_(bound.link_rates, channels_.size()) {}

Duration Flows::earliest_end(std::uint32_t id, Duration now) const {
  const Channel& channel = channels_[id];
  const cost::Plan& plan = *channel.plan;
  // Until all have arrived, another member's plan may yet replace this one.
  if (channel.stage == Channel::Progress::gathering) return now;
  if (channel.stage == Channel::Progress::timed) return queue_.due(id);
  const double flowing = 0.999 * std::min(double(plan.work) / double(plan.cap), 1e3);
  return channel.start + plan.latency + from_seconds(flowing);
}

void Flows::arrive(std::uint32_t id, Arrival arrival, const cost::Plan& plan) {
  Channel& channel = channels_[id];
  if (channel.arrivals.empty() || (&plan != channel.plan && burden(plan) > burden(*channel.plan)))
    channel.plan = &plan;
  channel.arrivals.push_back(arrival);
  if (channel.arrivals.size() == bound_.channels[id].members) ready_.push_back(id);
}

void Flows::start(std::uint32_t id, Duration now) {
  Channel& channel = channels_[id];
  channel.start = now;
  channel.stage = Channel::Progress::latency;
  if (const std::vector<Duration>& times = bound_.channels[id].times;
      shortcuts_ && !times.empty()) {
    channel.stage = Channel::Progress::timed;
    queue_.set(id, now + times[channel.plan - costs_of_shape(id).plans.data()]);
  } else if (channel.plan->latency == Duration{} && channel.plan->work > 0) {
    flow(id, now);
  } else {
    // No transfer ends in the instant that it starts, so ranks may take an instant in any order.
    queue_.set(id, now + std::max(channel.plan->latency, Duration{1}));
  }
}

void Flows::flow(std::uint32_t id, Duration now) {
  Channel& channel = channels_[id];
  channel.stage = Channel::Progress::flowing;
  channel.left = channel.plan->work * ticks_per_second;
  channel.rate = 0;
  channel.updated = now;
  shares_.add(id, bound_.route(bound_.channels[id], channel.plan->pattern), channel.plan->cap);
  unsolved_ = true;
}

/// Takes a channel that is due to its next stage, and tells whether that was its last.
bool Flows::ends(std::uint32_t id, Duration now) {
  Channel& channel = channels_[id];
  if (channel.stage == Channel::Progress::flowing) {
    shares_.remove(id);
    unsolved_ = true;
  } else if (channel.stage == Channel::Progress::latency && channel.plan->work > 0) {
    flow(id, now);
    return false;
  }
  channel.stage = Channel::Progress::gathering;
  ++channel.turn;
  return true;
}

void Flows::share(Duration now) {
  unsolved_ = false;
  ++solves_;
  for (const std::uint32_t id : shortcuts_ ? shares_.solve() : shares_.solve_in_full()) {
    Channel& channel = channels_[id];
    const Rate rate = shares_.rate(id);
    ensure(rate > 0, "every flow advances");
    if (rate == channel.rate) continue;
    channel.left -= __int128_t{channel.rate} * (now - channel.updated).count();
    channel.rate = rate;
    channel.updated = now;
    const __int128_t ticks = (channel.left + rate - 1) / rate;
    queue_.set(id, now + Duration(std::int64_t(std::min<__int128_t>(ticks, horizon.count()))));
  }
}

void Flows::describe(StateSignature& state) const {
  for (std::uint32_t id = 0; id < channels_.size(); ++id) {
    const Channel& channel = channels_[id];
    if (channel.stage == Channel::Progress::gathering) continue;
    state.add(id, channel.stage, channel.start, queue_.due(id));
    if (channel.stage != Channel::Progress::flowing) continue;
    const __int128_t left =
        channel.left - __int128_t{channel.rate} * (state.now - channel.updated).count();
    state.add(left, left >> 64);
  }
  state.add(channels_.size());
}

}  // namespace shardsim::engine
