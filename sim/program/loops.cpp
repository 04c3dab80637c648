#include "sim/program/loops.hpp"

#include <algorithm>

namespace shardsim::program {
namespace {

bool same(const Instruction& x, const Instruction& y) {
  return x.op == y.op && x.stream == y.stream && x.a == y.a && x.b == y.b;
}

}  // namespace

Loop find_loop(std::span<const Instruction> code) {
  const std::size_t middle = code.size() / 2;
  for (std::size_t period = 1; period <= code.size() / 3; ++period) {
    std::size_t start = middle;
    std::size_t end = middle;
    while (end + period < code.size() && same(code[end], code[end + period])) ++end;
    if (end == middle) continue;
    while (start > 0 && same(code[start - 1], code[start - 1 + period])) --start;
    const std::size_t times = (end - start) / period + 1;
    if (times >= 3 && 4 * times * period >= code.size()) return {start, period, times};
  }
  return {};
}

BlockId BlockPool::intern(Block code) {
  std::size_t hash = 0;
  for (const Instruction& instruction : code) hash = hash * 1'000'003 + instruction.a;
  std::vector<Block>& blocks = out_.program().blocks;
  const auto [first, last] = known_.equal_range(hash);
  for (auto entry = first; entry != last; ++entry) {
    const Block& block = blocks[index(entry->second)];
    if (std::equal(block.begin(), block.end(), code.begin(), code.end(), same))
      return entry->second;
  }
  return known_.emplace(hash, append<BlockId>(blocks, std::move(code)))->second;
}

void emit_with_loop(Builder& out, const Block& code) {
  const auto emit = [&](std::size_t from, std::size_t to) {
    for (std::size_t i = from; i < to; ++i) out.emit(code[i]);
  };
  const Loop loop = find_loop(code);
  emit(0, loop.start);
  if (loop.times > 0) {
    out.repeat(out.block([&] { emit(loop.start, loop.start + loop.period); }),
               static_cast<Count>(loop.times));
  }
  emit(loop.start + loop.period * loop.times, code.size());
}

}  // namespace shardsim::program
