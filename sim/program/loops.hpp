// Two ways of writing repetitive code once.
#pragma once

#include <span>
#include <unordered_map>

#include "sim/program/builder.hpp"

namespace shardsim::program {

/// Gives equal code the same block.
class BlockPool {
 public:
  explicit BlockPool(Builder& out) : out_(out) {}
  BlockId intern(Block code);

 private:
  Builder& out_;
  std::unordered_multimap<std::size_t, BlockId> known_;
};

struct Loop {
  std::size_t start = 0, period = 0, times = 0;
};

/// The shortest period whose repeats, round the middle of `code`, cover at least a quarter of it.
/// `times` is 0 if there is none.
Loop find_loop(std::span<const Instruction> code);

/// Emits `code`, with the stretch that repeats round its middle, if any, as a `repeat`.
void emit_with_loop(Builder& out, const Block& code);

}  // namespace shardsim::program
