#include "sim/program/verify.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include <fmt/core.h>

#include "sim/program/dump.hpp"
#include "sim/program/hazards.hpp"

namespace shardsim::program {
namespace {

constexpr std::size_t max_problems = 50;

class Problems {
 public:
  void add(std::string problem) {
    if (list_.size() >= max_problems) return;
    if (std::find(list_.begin(), list_.end(), problem) == list_.end()) {
      list_.push_back(std::move(problem));
    }
  }
  [[nodiscard]] const std::vector<std::string>& list() const { return list_; }

 private:
  std::vector<std::string> list_;
};

// Form: the rest of the checks index the tables freely.

int cyclic(int offset, int size) { return (offset % size + size) % size; }

bool well_formed(const Program& program, const TransferOp& op, bool receiving) {
  const bool send = op.transfer.kind == TransferKind::send;
  if (op.transfer.bytes < 0 || (receiving && !send)) return false;
  if (!send && !is_collective(op.transfer.kind)) return true;
  if (index(op.group) >= program.groups.size()) return false;
  const int size = program.groups[index(op.group)].size;
  return !send || size <= 1 || cyclic(op.peer, size) != 0;
}

bool well_formed(const Program& program, const Instruction& instruction) {
  const auto [op, stream, a, b] = instruction;
  const bool scoped = ScopeId(b) == no<ScopeId> || b < program.scopes.size();
  if (index(stream) >= stream_count) return false;
  switch (op) {
    case Op::kernel:
      return a < program.kernels.size() && scoped;
    case Op::transfer:
    case Op::receive:
      return a < program.transfers.size() && scoped &&
             well_formed(program, program.transfers[a], op == Op::receive);
    case Op::move:
      return std::max(a, b) < program.buffers.size();
    case Op::alloc:
      if (!scoped) return false;
      [[fallthrough]];
    case Op::free:
    case Op::record_stream:
    case Op::use:
      return a < program.buffers.size() && program.buffers[a].bytes >= 0;
    case Op::record_event:
    case Op::wait_event:
    case Op::sync_event:
      return a < program.events;
    case Op::phase:
      return a < phase_count;
    case Op::probe:
      return a <= index(Probe::after_forward);
    case Op::call:
      return a < program.blocks.size() && (b == same_frame || b < program.frames);
    case Op::repeat:
      return a < program.blocks.size();
    default:
      return true;
  }
}

void check_form(const Program& program, Problems& problems) {
  const auto world = int(program.role_of_rank.size());
  for (const Group& group : program.groups) {
    if (group.size == 1) continue;
    if (group.size < 1 || group.stride < 1 || world % (group.stride * group.size) != 0) {
      problems.add(fmt::format("group {} (stride {}, size {}) does not tile {} ranks", group.name,
                               group.stride, group.size, world));
    }
  }
  for (const std::size_t role : program.role_of_rank) {
    if (role >= program.roles.size()) problems.add(fmt::format("role {} does not exist", role));
  }
  for (std::size_t role = 0; role < program.roles.size(); ++role) {
    const std::vector<BlockId>& blocks = program.roles[role].blocks;
    const auto exists = [&](BlockId block) { return index(block) < program.blocks.size(); };
    if (blocks.size() != program.sections.size() ||
        !std::all_of(blocks.begin(), blocks.end(), exists)) {
      problems.add(fmt::format("role {} does not have one block for each section", role));
    }
  }
  for (std::size_t block = 0; block < program.blocks.size(); ++block) {
    for (std::size_t i = 0; i < program.blocks[block].size(); ++i) {
      if (well_formed(program, program.blocks[block][i])) continue;
      problems.add(fmt::format("instruction {} of block {} has an invalid operand", i, block));
    }
  }
}

// Each role by itself.

/// A group's collectives (offset 0), or its messages to the rank `offset` places on, at one end.
struct Line {
  std::size_t section = 0;
  GroupId group{};
  int offset = 0;
  bool receiving = false;
  auto operator<=>(const Line&) const = default;
};
using Traffic = std::map<Line, std::vector<const Instruction*>>;

class Walk {
 public:
  Walk(const Program& program, Problems& problems)
      : program_(program), problems_(problems), hazards_(program), open_(program.blocks.size()) {}

  Traffic through(std::size_t role) {
    for (section_ = 0; section_ < program_.sections.size(); ++section_) {
      run(index(program_.roles[role].blocks[section_]), 0);
      hazards_.end_section();
      for (const std::string& problem : hazards_.take_problems()) {
        problems_.add(fmt::format("role {}, section {}: {}", role, section_, problem));
      }
    }
    return std::move(traffic_);
  }

 private:
  void run(std::size_t block, std::uint32_t frame) {
    if (open_[block]) return problems_.add(fmt::format("block {} calls itself", block));
    open_[block] = true;
    for (const Instruction& instruction : program_.blocks[block]) {
      if (instruction.op == Op::call) {
        run(instruction.a, instruction.b == same_frame ? frame : instruction.b);
      } else if (instruction.op == Op::repeat) {
        for (std::uint32_t i = 0; i < instruction.b; ++i) run(instruction.a, frame);
      } else {
        hazards_.follow(instruction, frame);
        if (instruction.op == Op::transfer || instruction.op == Op::receive) note(instruction);
      }
    }
    open_[block] = false;
  }

  void note(const Instruction& instruction) {
    const TransferOp& op = program_.transfers[instruction.a];
    const bool send = op.transfer.kind == TransferKind::send;
    if (!send && !is_collective(op.transfer.kind)) return;
    const int size = program_.groups[index(op.group)].size;
    if (size == 1) return;
    const bool receiving = instruction.op == Op::receive;
    const int offset = send ? cyclic(receiving ? -op.peer : op.peer, size) : 0;
    traffic_[{section_, op.group, offset, receiving}].push_back(&instruction);
  }

  const Program& program_;
  Problems& problems_;
  Hazards hazards_;
  std::vector<bool> open_;
  std::size_t section_ = 0;
  Traffic traffic_;
};

// Roles against each other.

bool agree(const Transfer& a, const Transfer& b) {
  return a == b || (a.kind == TransferKind::all_to_all && b.kind == a.kind);
}

/// Compares what `rank` issues on `line` with what `peer` issues at its other end.
void match(const Program& program, const std::vector<Traffic>& traffic, Line line, int rank,
           int peer, Problems& problems) {
  const auto issued = [&](int by, bool receiving) {
    line.receiving = receiving;
    const Traffic& lines = traffic[program.role_of_rank[by]];
    return lines.contains(line) ? lines.at(line) : Traffic::mapped_type{};
  };
  const auto ours = issued(rank, false), theirs = issued(peer, line.offset != 0);
  const auto [our, their] = std::mismatch(
      ours.begin(), ours.end(), theirs.begin(), theirs.end(), [&](const auto* a, const auto* b) {
        return agree(program.transfers[a->a].transfer, program.transfers[b->a].transfer);
      });
  if (our == ours.end() && their == theirs.end()) return;
  problems.add(fmt::format(
      "section {}, group {}: mismatch at {} {}: rank {} issues {}, and rank {} issues {}",
      line.section, program.groups[index(line.group)].name,
      line.offset == 0 ? "collective" : "send", our - ours.begin(), rank,
      our == ours.end() ? "nothing" : describe(program, **our), peer,
      their == theirs.end() ? "nothing" : describe(program, **their)));
}

void check_matches(const Program& program, const std::vector<Traffic>& traffic,
                   Problems& problems) {
  std::set<Line> lines;
  for (const Traffic& role : traffic) {
    for (const auto& [line, issued] : role) lines.insert({line.section, line.group, line.offset});
  }
  for (const Line& line : lines) {
    const Group& group = program.groups[index(line.group)];
    std::set<std::pair<int, int>> compared;
    for (int rank = 0; rank < std::ssize(program.role_of_rank); ++rank) {
      // Members of a collective all agree if each agrees with the next.
      const int place = rank / group.stride % group.size;
      const int step = line.offset == 0 ? 1 : line.offset;
      const int peer = rank + ((place + step) % group.size - place) * group.stride;
      if (line.offset == 0 && peer < rank) continue;
      if (compared.emplace(program.role_of_rank[rank], program.role_of_rank[peer]).second) {
        match(program, traffic, line, rank, peer, problems);
      }
    }
  }
}

}  // namespace

std::vector<std::string> verify(const Program& program) {
  Problems problems;
  check_form(program, problems);
  if (!problems.list().empty()) return problems.list();
  std::vector<Traffic> traffic;
  traffic.reserve(program.roles.size());
  for (std::size_t role = 0; role < program.roles.size(); ++role) {
    traffic.push_back(Walk(program, problems).through(role));
  }
  check_matches(program, traffic, problems);
  return problems.list();
}

}  // namespace shardsim::program
