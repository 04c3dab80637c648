// The classes of ranks and the routes of their transfers. On a large cluster this is most of the
// work before a run, and it is the same for programs that differ only in their sizes.
#pragma once

#include <optional>
#include <vector>

#include "sim/engine/fair_share.hpp"
#include "sim/engine/participants.hpp"

namespace shardsim::engine {

/// The one rank that is simulated for its whole class.
struct RankClass {
  int first_rank = 0, ranks = 0;
  std::size_t role = 0;
  double slowdown = 1;
  cost::Device device;
  std::size_t kernel_costs = 0;  ///< Its place in `Routing::device_kinds`.
  std::vector<std::uint32_t> channel_of_port;
};

/// A class of rank sets whose transfers run one at a time, in the order of issue.
struct ChannelClass {
  std::uint32_t costs_of_shape = 0;
  std::uint32_t first_route = 0;  ///< It has one for each of its traffic patterns.
  std::uint32_t members = 0;      ///< The ports of rank classes that lead to it.
  /// How long each plan takes, if no other channel loads its links; otherwise empty.
  std::vector<Duration> times;
  /// It has `times` and one member, whose other streams reach a transfer only after the compute
  /// stream has finished those before it.
  bool solo = false;
};

struct Routing {
  /// Leaves each channel's `times` and `solo` unset, since they depend on sizes.
  Routing(const program::Program& program, const std::vector<Family>& families, cost::Costs& costs,
          bool fold);

  /// The routing of another program on the same `costs`, unless its transfers take other routes.
  [[nodiscard]] std::optional<Routing> adapted_to(const program::Program& program,
                                                  const std::vector<Family>& families,
                                                  cost::Costs& costs, bool fold) const;

  std::vector<RankClass> ranks;
  std::vector<std::uint32_t> class_of_rank;
  std::vector<int> node_of_rank;
  std::vector<const char*> split_by;
  std::vector<cost::DeviceKind> device_kinds;

  std::vector<TransferCosts> transfer_costs;
  std::vector<ChannelClass> channels;
  std::vector<Route> routes;
  std::vector<Rate> link_rates;

 private:
  bool folded_;
  std::vector<Family> families_;
  std::vector<FamilyShape> shapes_;  ///< Of each of `transfer_costs`.
};

}  // namespace shardsim::engine
