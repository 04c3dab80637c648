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

/// The transfers that a program issues, sorted into families.
struct Families {
  explicit Families(const program::Program& program);

  std::vector<Family> all;
  std::uint32_t ports = 0;
  std::vector<Binding> bindings;  ///< By `binding_index`.
};

/// The rank sets of one family that have one shape.
struct FamilyShape {
  std::size_t family = 0;
  cost::Shape shape{};
};

TransferCosts costs_of(const Family& family, cost::Shape shape, cost::Costs& costs);

/// Every rank set of every family, and its routes.
class Participants {
 public:
  Participants(const std::vector<Family>& of, cost::Costs& costs);

  struct RankSet {
    std::uint32_t costs_of_shape = 0;  ///< Its place in `shapes` and `transfer_costs`.
    std::uint32_t first_route = 0;     ///< It has one for each of its traffic patterns.
  };

  /// Calls visit(link, weight) for each load of a route.
  template <typename Visit>
  void each_load(std::size_t route, Visit visit) const {
    for (std::size_t i = route_starts_[route]; i < route_starts_[route + 1]; ++i) {
      const Part& part = parts_[i];
      for (const cost::Load& load : std::span(loads_).subspan(part.first, part.count))
        visit(part.link_offset + index(load.link), load.weight);
    }
  }

  const std::vector<Family>& families;
  std::vector<FamilyShape> shapes;
  std::vector<TransferCosts> transfer_costs;
  std::vector<RankSet> all;

 private:
  /// Some of `loads_`, moved to the links of one node. A ring loads thousands of nodes alike.
  struct Part {
    std::size_t first = 0, count = 0, link_offset = 0;
  };

  std::vector<cost::Load> loads_;
  std::vector<Part> parts_;
  std::vector<std::size_t> route_starts_{0};
};

constexpr std::size_t binding_index(const program::Instruction& instruction) {
  return 2 * std::size_t{instruction.a} + (instruction.op == program::Op::receive ? 1 : 0);
}

}  // namespace shardsim::engine
