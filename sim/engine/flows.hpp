// The transfers that are in progress. A channel is one communicator's or one stream's queue of
// transfers. Its next transfer starts when every member has arrived, waits out its latency, and
// then moves its bytes at the rate that FairShare gives it.
#pragma once

#include <span>
#include <vector>

#include "sim/engine/bound_program.hpp"
#include "sim/engine/event_queue.hpp"
#include "sim/engine/state_signature.hpp"

namespace shardsim::engine {

/// A stream of a rank class that has reached a transfer.
struct Arrival {
  std::uint32_t rank = 0;
  program::Stream stream{};
};

class Flows {
 public:
  Flows(const BoundProgram& bound, bool shortcuts);

  [[nodiscard]] const TransferCosts& costs_of_shape(std::uint32_t channel) const {
    return bound_.transfer_costs[bound_.channels[channel].costs_of_shape];
  }
  /// The number of transfers that the channel has finished, which is also that of its next one.
  [[nodiscard]] std::int64_t turn(std::uint32_t channel) const { return channels_[channel].turn; }
  [[nodiscard]] std::span<const Arrival> arrivals(std::uint32_t channel) const {
    return channels_[channel].arrivals;
  }
  /// The earliest time at which the channel's transfer can end, whatever else happens.
  [[nodiscard]] Duration earliest_end(std::uint32_t channel, Duration now) const;

  /// The transfer starts in this instant if `arrival` is the last that it waited for.
  void arrive(std::uint32_t channel, Arrival arrival, const cost::Plan& plan);

  [[nodiscard]] Duration next() const { return queue_.next(); }

  /// Opens an instant: calls finish(arrival, start) for each member of each transfer that ends.
  template <typename Finish>
  void finish_due(Duration now, Finish finish) {
    while (queue_.next() == now) {
      const std::uint32_t id = queue_.pop();
      if (!ends(id, now)) continue;
      Channel& channel = channels_[id];
      for (const Arrival& arrival : channel.arrivals) finish(arrival, channel.start);
      channel.arrivals.clear();
    }
  }

  /// Closes an instant: calls begin(arrival, plan) for each member of each transfer that starts,
  /// and shares the links anew.
  template <typename Begin>
  void start_ready(Duration now, Begin begin) {
    for (const std::uint32_t id : ready_) {
      start(id, now);
      for (const Arrival& arrival : channels_[id].arrivals) begin(arrival, *channels_[id].plan);
    }
    ready_.clear();
    if (unsolved_) share(now);
  }

  void describe(StateSignature& state) const;
  [[nodiscard]] Count solves() const { return solves_; }

 private:
  struct Channel {
    enum class Progress : std::uint8_t {
      gathering,
      latency,
      flowing,
      timed
    } stage = Progress::gathering;
    std::int64_t turn = 0;
    std::vector<Arrival> arrivals;
    const cost::Plan* plan = nullptr;
    Duration start{}, updated{};
    Rate rate = 0;
    __int128_t left = 0;  ///< At `updated`, in bytes x 10^12, so that progress is never rounded.
  };

  void start(std::uint32_t id, Duration now);
  void flow(std::uint32_t id, Duration now);
  bool ends(std::uint32_t id, Duration now);
  void share(Duration now);

  const BoundProgram& bound_;
  bool shortcuts_;
  std::vector<Channel> channels_;
  std::vector<std::uint32_t> ready_;
  EventQueue queue_;
  FairShare shares_;
  bool unsolved_ = false;
  Count solves_ = 0;
};

}  // namespace shardsim::engine
