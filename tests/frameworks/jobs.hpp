// Simulating a scenario written in a test.
#pragma once

#include <initializer_list>
#include <string>

#include "sim/analysis/summary.hpp"
#include "sim/input/library.hpp"
#include "sim/input/scenario/settings.hpp"
#include "sim/input/yaml.hpp"
#include "sim/study/evaluate.hpp"

namespace shardsim::test {

using Settings = std::initializer_list<std::pair<const char*, std::string>>;

inline Value with(Value document, Settings settings) {
  for (const auto& [key, value] : settings) {
    document = with_setting(document, key, input::parse_yaml_at(value, Where{.key = key}));
  }
  return document;
}

inline analysis::Run run(const Value& document, Settings settings = {},
                         const analysis::RunOptions& options = {}) {
  return study::evaluate(with(document, settings), input::standard_library(), options);
}

inline analysis::Summary summary(const Value& document, Settings settings = {}) {
  return analysis::summarize(run(document, settings));
}

inline double ratio(std::int64_t a, std::int64_t b) {
  return static_cast<double>(a) / static_cast<double>(b);
}

/// Calls `visit` with every instruction that `block` runs.
template <typename Visit>
void walk(const program::Program& program, program::BlockId block, Visit&& visit) {
  for (const program::Instruction& instruction : program.blocks[index(block)]) {
    const bool calls = instruction.op == program::Op::call;
    if (!calls && instruction.op != program::Op::repeat) {
      visit(instruction);
      continue;
    }
    for (std::uint32_t i = 0; i < (calls ? 1 : instruction.b); ++i) {
      walk(program, program::BlockId{instruction.a}, visit);
    }
  }
}

/// The bytes of one kind of transfer that a role issues in the second step.
inline Bytes moved(const analysis::Run& run, TransferKind kind, std::size_t role = 0) {
  const program::Program& program = run.job.program;
  Bytes total = 0;
  walk(program, program.roles[role].blocks[2], [&](const program::Instruction& instruction) {
    if (instruction.op != program::Op::transfer) return;
    const Transfer& transfer = program.transfers[instruction.a].transfer;
    if (transfer.kind == kind) total += transfer.bytes;
  });
  return total;
}

}  // namespace shardsim::test
