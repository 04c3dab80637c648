#include "sim/analysis/timeline.hpp"

#include "sim/program/names.hpp"

namespace shardsim::analysis {

using program::Op;

SpanNames::SpanNames(const Run& run) : program_(run.job.program) {
  using Kind = program::Section::Kind;
  int count = 0;
  for (std::size_t section = 0; section < program_.sections.size(); ++section) {
    const Kind kind = program_.sections[section].kind;
    const bool is_step = kind == Kind::first_step || kind == Kind::steady_step;
    steps_.push_back(is_step && run.result.classes.front().sections[section].ran ? ++count : 0);
  }
}

std::string_view SpanNames::name(const engine::Span& span) {
  const auto& [op, stream, entry, scope] = span.instruction;
  const bool is_kernel = op == Op::kernel;
  const std::uint64_t key = std::uint64_t{scope} << 32 | entry << 1 | (is_kernel ? 1 : 0);
  const auto [found, added] = names_.try_emplace(key);
  if (added) {
    const char* name = is_kernel ? program_.kernels[entry].name : program_.transfers[entry].name;
    found->second = text_of(program_, {program::ScopeId{scope}, name});
  }
  return found->second;
}

const char* SpanNames::kind(const engine::Span& span) const {
  const program::Instruction& instruction = span.instruction;
  if (instruction.op == Op::kernel) return name_of(program_.kernels[instruction.a].kernel.kind);
  if (instruction.op == Op::receive) return "receive";
  return name_of(program_.transfers[instruction.a].transfer.kind);
}

}  // namespace shardsim::analysis
