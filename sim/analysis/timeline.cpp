#include "sim/analysis/timeline.hpp"

#include <set>

#include "sim/program/names.hpp"

namespace shardsim::analysis {
namespace {

using program::Op;

/// The kernels and transfers that a block runs. `known` keeps them by block, negative until then.
double spans_in(const program::Program& program, std::size_t block, std::vector<double>& known) {
  if (known[block] >= 0) return known[block];
  double spans = 0;
  for (const auto& [op, stream, a, b] : program.blocks[block]) {
    if (op == Op::kernel || op == Op::transfer || op == Op::receive) spans += 1;
    if (op == Op::call) spans += spans_in(program, a, known);
    if (op == Op::repeat) spans += b * spans_in(program, a, known);
  }
  return known[block] = spans;
}

/// The fewest classes that each role can come to.
std::vector<double> classes_by_role(const Scenario& scenario, const program::Program& program,
                                    bool fold) {
  std::vector<double> classes(program.roles.size());
  for (const auto role : program.role_of_rank) classes[role] = fold ? 1 : classes[role] + 1;
  std::vector<std::set<double>> slowdowns(program.roles.size());
  for (const Straggler& straggler : scenario.cluster.stragglers) {
    const auto role = program.role_of_rank.at(straggler.rank);
    slowdowns[role].insert(straggler.slowdown);
    classes[role] = std::max(classes[role], static_cast<double>(slowdowns[role].size()));
  }
  return classes;
}

}  // namespace

void check_recordable(const Scenario& scenario, const program::Program& program, bool fold) {
  const std::vector<double> classes = classes_by_role(scenario, program, fold);
  std::vector<double> known(program.blocks.size(), -1);
  double spans = 0;
  for (std::size_t role = 0; role < classes.size(); ++role) {
    for (std::size_t section = 0; section < program.sections.size(); ++section) {
      if (program.sections[section].only_if_still_growing) continue;
      spans += classes[role] * spans_in(program, index(program.roles[role].blocks[section]), known);
    }
  }
  if (spans <= max_recorded_spans) return;
  throw InputError(
      {},
      "the timelines would hold {:.0f} million operations, and the limit is {:.0f} "
      "million; ask only for the summary, or {}use fewer steps, micro-batches or new tokens",
      spans / 1e6, max_recorded_spans / 1e6, fold ? "" : "fold the ranks, or ");
}

SpanNames::SpanNames(const Run& run) : program_(run.job.program) {
  using SectionKind = program::Section::Kind;
  int count = 0;
  for (std::size_t section = 0; section < program_.sections.size(); ++section) {
    const SectionKind kind = program_.sections[section].kind;
    const bool is_step = kind != SectionKind::setup && kind != SectionKind::other;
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
