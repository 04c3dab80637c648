// A program together with its hardware: the time of every kernel, the route of every transfer, and
// the classes of ranks that behave alike. It is computed once, and nothing in it changes during a
// run.
#pragma once

#include <vector>

#include "sim/engine/fair_share.hpp"
#include "sim/engine/participants.hpp"

namespace shardsim::engine {

struct KernelCost {
  Duration launch{}, run{};
  /// From the start of its launches until it can start: they overlap it when there are several.
  Duration lead{};
  Count flops = 0;
};

/// The one rank that is simulated for its whole class.
struct RankClass {
  int first_rank = 0, ranks = 0;
  std::size_t role = 0;
  double slowdown = 1;
  cost::Device device;
  std::size_t kernel_costs = 0;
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

/// A buffer and where a rank keeps its state.
struct BufferInfo {
  Bytes bytes = 0;
  Bytes tensor_bytes = 0;  ///< Its part in SectionRecord::peak_tensor_bytes.
  std::uint32_t slot = 0;  ///< Among the framed buffers, or among the others.
  Category category{};
  program::Space space{};
  bool framed = false;
  Owner owner{};
};

/// The slots of the buffers that a role touches.
struct RoleSlots {
  struct Range {
    std::uint32_t begin = 0, end = 0;
  };
  Range plain, framed;
};

struct BoundProgram {
  BoundProgram(const program::Program& source, cost::Costs& costs, bool fold);

  [[nodiscard]] const Route& route(const ChannelClass& channel, cost::Pattern pattern) const;

  const program::Program& program;
  std::vector<RankClass> ranks;
  std::vector<std::uint32_t> class_of_rank;
  std::vector<int> node_of_rank;
  std::vector<const char*> split_by;

  std::vector<std::vector<KernelCost>> kernel_costs;  ///< By kind of device, then by kernel.
  std::vector<BufferInfo> buffers;
  std::vector<RoleSlots> slots;  ///< By role.

  std::vector<Binding> bindings;
  std::vector<TransferCosts> transfer_costs;
  std::vector<ChannelClass> channels;
  std::vector<Route> routes;
  std::vector<Rate> link_rates;
};

}  // namespace shardsim::engine
