#include "sim/program/dump.hpp"

#include <algorithm>
#include <array>

#include <fmt/core.h>

#include "sim/base/text.hpp"
#include "sim/program/names.hpp"

namespace shardsim::program {
namespace {

constexpr std::array space_names{"device", "managed", "pinned", "pageable", "nvme"};

std::string describe_transfer(const Program& program, const Instruction& instruction) {
  const TransferOp& op = program.transfers[instruction.a];
  std::string text = fmt::format(
      "{} {}, {} B", instruction.op == Op::receive ? "receive" : name_of(op.transfer.kind),
      text_of(program, {ScopeId(instruction.b), op.name}), op.transfer.bytes);
  if (op.group != no<GroupId>) text += ", group " + program.groups[index(op.group)].name;
  if (op.transfer.imbalance != 1) text += fmt::format(", imbalance {:.3g}", op.transfer.imbalance);
  if (op.transfer.kind == TransferKind::send) text += fmt::format(", peer {:+}", op.peer);
  return text;
}

}  // namespace

std::string describe(const Program& program, BufferId buffer) {
  const Label& label = program.buffers[index(buffer)].label;
  return fmt::format("{}#{}", text_of(program, label), index(buffer));
}

std::string describe(const Program& program, const Instruction& instruction) {
  const auto [op, stream, a, b] = instruction;
  const auto on_stream = [lane = name_of(stream)](const std::string& text) {
    return fmt::format("[{}] {}", lane, text);
  };
  const auto buffer = [&](std::uint32_t id) { return describe(program, BufferId(id)); };
  switch (op) {
    case Op::kernel:
      return on_stream(fmt::format(
          "kernel {}, {} FLOP, {} B", text_of(program, {ScopeId(b), program.kernels[a].name}),
          program.kernels[a].kernel.flops, program.kernels[a].kernel.bytes));
    case Op::transfer:
    case Op::receive:
      return on_stream(describe_transfer(program, instruction));
    case Op::host_ops:
      return fmt::format("host_ops {}", a);
    case Op::alloc: {
      const Buffer& allocated = program.buffers[a];
      return on_stream(fmt::format("alloc {}#{}, {} B, {}",
                                   text_of(program, allocated.label.in(ScopeId(b))), a,
                                   allocated.bytes, space_names[index(allocated.space)]));
    }
    case Op::free:
      return "free " + buffer(a);
    case Op::move:
      return fmt::format("move {} to {}", buffer(a), buffer(b));
    case Op::record_stream:
      return on_stream("record_stream " + buffer(a));
    case Op::use:
      return on_stream((b != 0 ? "write " : "read ") + buffer(a));
    case Op::record_event:
      return on_stream(fmt::format("record_event {}", a));
    case Op::wait_event:
      return on_stream(fmt::format("wait_event {}", a));
    case Op::sync_event:
      return fmt::format("sync_event {}", a);
    case Op::sync_stream:
      return on_stream("sync_stream");
    case Op::sync_device:
      return "sync_device";
    case Op::empty_cache:
      return "empty_cache";
    case Op::phase:
      return fmt::format("phase {}", name_of(Phase(a)));
    case Op::probe:
      return Probe(a) == Probe::before_forward ? "probe before_forward" : "probe after_forward";
    case Op::call:
      return b == same_frame ? fmt::format("call block {}", a)
                             : fmt::format("call block {}, frame {}", a, b);
    case Op::repeat:
      return fmt::format("repeat block {}, {} times", a, b);
  }
  return {};
}

std::string dump(const Program& program) {
  std::string text;
  for (const Group& group : program.groups) {
    text += fmt::format("group {}: stride {}, size {}\n", group.name, group.stride, group.size);
  }
  for (std::size_t role = 0; role < program.roles.size(); ++role) {
    text += fmt::format("role {}, {} ranks: blocks", role,
                        std::count(program.role_of_rank.begin(), program.role_of_rank.end(), role));
    for (const BlockId block : program.roles[role].blocks) text += fmt::format(" {}", index(block));
    text += '\n';
  }
  for (std::size_t block = 0; block < program.blocks.size(); ++block) {
    text += fmt::format("block {}:\n", block);
    for (const Instruction& instruction : program.blocks[block]) {
      text += fmt::format("  {}\n", printable(describe(program, instruction)));
    }
  }
  return text;
}

}  // namespace shardsim::program
