// Classes of ranks, parties and links that no run can tell apart.
#pragma once

#include <vector>

#include "sim/engine/parties.hpp"

namespace shardsim::engine {

/// Classes are numbered in the order of their first members.
struct Classes {
  std::vector<std::uint32_t> of;
  std::vector<std::uint32_t> first;
};

struct Partition {
  Classes ranks, parties, links;
  std::vector<const char*> split_by;
};

/// The coarsest partition in which the members of a class have equal properties, belong to the
/// same classes of parties, and carry the same weight from each (colour refinement).
Partition equitable_partition(const program::Program& program, const Parties& parties,
                              const std::vector<cost::RankPlace>& places, const cost::Costs& costs);

/// Everything in a class of its own.
Partition identity_partition(const program::Program& program, const Parties& parties,
                             const cost::Costs& costs);

}  // namespace shardsim::engine
