#include "sim/analysis/traffic.hpp"

#include <optional>
#include <vector>

namespace shardsim::analysis {
namespace {

/// A position in `no_traffic`.
std::optional<std::size_t> position_of(TransferKind kind) {
  switch (kind) {
    case TransferKind::all_gather:
      return 0;
    case TransferKind::reduce_scatter:
      return 1;
    case TransferKind::all_reduce:
      return 2;
    case TransferKind::upload:
    case TransferKind::upload_pageable:
      return 3;
    case TransferKind::download:
    case TransferKind::download_pageable:
      return 4;
    default:
      return std::nullopt;
  }
}

/// Adds up each block once, however often it is called.
class BlockTotals {
 public:
  explicit BlockTotals(const program::Program& program)
      : program_(program), known_(program.blocks.size()) {}

  TrafficByKind of(std::uint32_t block) {
    if (const auto& known = known_[block]) return *known;
    TrafficByKind total = no_traffic;
    for (const program::Instruction& instruction : program_.blocks[block]) {
      if (instruction.op == program::Op::transfer) {
        const Transfer& transfer = program_.transfers[instruction.a].transfer;
        if (const auto position = position_of(transfer.kind)) {
          ++total[*position].count;
          total[*position].bytes += transfer.bytes;
        }
      } else if (instruction.op == program::Op::call || instruction.op == program::Op::repeat) {
        const Count times = instruction.op == program::Op::call ? 1 : instruction.b;
        const TrafficByKind inner = of(instruction.a);
        for (std::size_t i = 0; i < total.size(); ++i) {
          total[i].count += times * inner[i].count;
          total[i].bytes += times * inner[i].bytes;
        }
      }
    }
    known_[block] = total;
    return total;
  }

 private:
  const program::Program& program_;
  std::vector<std::optional<TrafficByKind>> known_;
};

}  // namespace

TrafficByKind traffic_in(const program::Program& program, std::size_t section) {
  BlockTotals totals(program);
  TrafficByKind most = no_traffic;
  for (const program::Role& role : program.roles) {
    const TrafficByKind own = totals.of(static_cast<std::uint32_t>(role.blocks[section]));
    for (std::size_t i = 0; i < most.size(); ++i) {
      if (own[i].bytes > most[i].bytes) most[i] = own[i];
    }
  }
  return most;
}

}  // namespace shardsim::analysis
