// Finds out which ranks take part in each transfer of a program, and which links they load.
//
// On 4 ranks, an all-reduce over groups of 2 is one Family with two rank sets, {0, 1} and {2, 3}.
// Both cost the same if they have the same shape, such as "two GPUs joined by NVLink", so costs are
// computed once for each shape.
#pragma once

#include <span>
#include <vector>

#include "sim/cost/costs.hpp"
#include "sim/program/program.hpp"

namespace shardsim::engine {

/// The rank sets that cover the world for one kind of traffic: every rank by itself, the instances
/// of a group, or every sender with its receiver at one offset in a group.
struct Family {
  enum class Kind : std::uint8_t { local, collective, send };
  Kind kind = Kind::local;
  program::GroupId group = no<program::GroupId>;
  int stride = 1, size = 1, offset = 0;
  std::vector<Transfer> transfers;  ///< Distinct.
  /// Each of them is on the compute stream, or directly follows a wait for it.
  bool follows_compute = true;
  /// A rank issues transfers through a port, in order. A local family has one for each stream, a
  /// collective one, and a send family one for sending and one for receiving.
  std::uint32_t first_port = 0;
  std::uint32_t first_rank_set = 0, rank_sets = 0;

  [[nodiscard]] cost::RankSet rank_set(int number) const;
  /// The number of the rank set that `rank` belongs to; for a send, as the sender or the receiver.
  [[nodiscard]] int rank_set_of(int rank, bool receiving) const;
};

/// Where the transfer of an instruction goes.
struct Binding {
  std::uint32_t port = 0;   ///< For a local transfer, that of the first stream.
  std::uint32_t plan = 0;   ///< Its place in the family's `transfers`.
  std::uint32_t group = 0;  ///< The port of its group's collectives.
  std::uint32_t family = 0;
  enum class Kind : std::uint8_t { unused, local, shared, alone } kind = Kind::unused;
};

/// What a family's transfers cost rank sets of one shape.
struct TransferCosts {
  std::vector<cost::Plan> plans;
  std::vector<cost::Pattern> patterns;  ///< Distinct.
  Bytes communicator_bytes = 0;
};

struct Participants {
  Participants(const program::Program& program, cost::Costs& costs);

  struct RankSet {
    std::uint32_t costs_of_shape = 0;
    std::uint32_t first_route = 0;  ///< It has one for each of its traffic patterns.
  };

  [[nodiscard]] std::span<const cost::Load> route(std::size_t number) const {
    return {loads.data() + route_starts[number], loads.data() + route_starts[number + 1]};
  }

  std::vector<Family> families;
  std::uint32_t ports = 0;
  std::vector<Binding> bindings;  ///< By `binding_index`.
  std::vector<TransferCosts> transfer_costs;
  std::vector<RankSet> all;
  std::vector<cost::Load> loads;
  std::vector<std::size_t> route_starts{0};
};

constexpr std::size_t binding_index(const program::Instruction& instruction) {
  return 2 * std::size_t{instruction.a} + (instruction.op == program::Op::receive ? 1 : 0);
}

}  // namespace shardsim::engine
