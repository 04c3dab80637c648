// A program in two halves: what the GPU's allocator does, and everything that takes time.
//
// Unless a free has to wait for another stream, the allocator's choices do not depend on the clock.
// Its half can then run first and once for each role (MemoryPass), and the other half, which no
// longer knows any address, repeats itself after a few micro-batches even in a pipeline.
#pragma once

#include <optional>
#include <vector>

#include "sim/engine/bound_program.hpp"

namespace shardsim::engine {

struct SplitProgram {
  /// An instruction of the allocator's half.
  struct MemoryOp {
    program::Instruction instruction;
    /// The timed instructions since the one before. Calls and repeats do not count.
    std::uint32_t timed_before = 0;
  };
  struct MemoryBlock {
    std::vector<MemoryOp> ops;
    std::uint32_t timed_after = 0;
    Count untimed = 0;  ///< The instructions that the other half lacks.
  };

  // Both are indexed as the program's blocks are. `timed` has loop bodies of its own after those.
  std::vector<MemoryBlock> memory;
  std::vector<program::Block> timed;
};

/// Nothing if memory depends on time, or if the job has neither a pipeline nor classes of ranks
/// that share a role, and so nothing to gain.
std::optional<SplitProgram> split_program(const BoundProgram& bound);

}  // namespace shardsim::engine
