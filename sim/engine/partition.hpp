// Groups the ranks, rank sets and links that behave alike, so that the engine simulates one of each
// group. This is what the docs call folding.
//
// 64 identical GPUs under FSDP form one class. With one straggler among them, the straggler, the
// rest of its node and the other nodes are told apart, because their collectives and links differ.
#pragma once

#include <vector>

#include "sim/engine/participants.hpp"

namespace shardsim::engine {

/// Classes are numbered in the order of their first members.
struct Classes {
  std::vector<std::uint32_t> of;
  std::vector<std::uint32_t> first;
};

struct Partition {
  Classes ranks, rank_sets, links;
  std::vector<const char*> split_by;
};

/// The fewest classes such that the members of a class have equal properties, belong to the
/// same classes of rank sets, and carry the same weight from each (colour refinement).
Partition equitable_partition(const program::Program& program, const Participants& rank_sets,
                              const std::vector<cost::RankPlace>& places, const cost::Costs& costs);

/// Everything in a class of its own.
Partition identity_partition(const program::Program& program, const Participants& rank_sets,
                             const cost::Costs& costs);

}  // namespace shardsim::engine
