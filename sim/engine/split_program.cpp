#include "sim/engine/split_program.hpp"

#include <algorithm>

#include "sim/program/loops.hpp"

namespace shardsim::engine {
namespace {

using program::Block;
using program::Instruction;
using program::Op;

bool is_on_gpu(const BufferInfo& buffer) {
  return buffer.space == program::Space::device || buffer.space == program::Space::managed;
}

bool defers_a_free(const BoundProgram& bound, const Block& block) {
  return std::ranges::any_of(block, [&](const Instruction& instruction) {
    return instruction.op == Op::record_stream && is_on_gpu(bound.buffers[instruction.a]);
  });
}

void split_block(const BoundProgram& bound, const Block& block, SplitProgram::MemoryBlock& memory,
                 Block& timed) {
  std::vector<std::uint32_t> groups_seen;
  const auto for_memory = [&](const Instruction& instruction) {
    memory.ops.push_back({instruction, std::exchange(memory.timed_after, 0)});
  };
  for (const Instruction& instruction : block) {
    switch (instruction.op) {
      case Op::use:
        continue;
      case Op::probe:
      case Op::empty_cache:
        for_memory(instruction);
        continue;
      case Op::call:
      case Op::repeat:
        for_memory(instruction);
        timed.push_back(instruction);
        continue;
      case Op::alloc:
      case Op::free:
      case Op::move:
        if (!is_on_gpu(bound.buffers[instruction.a])) break;
        for_memory(instruction);
        continue;
      case Op::phase:
        for_memory(instruction);
        break;
      case Op::transfer:
      case Op::receive:  // A communicator takes its buffers at its first use.
        if (const Binding& binding = bound.bindings[binding_index(instruction)];
            binding.kind == Binding::Kind::shared &&
            std::ranges::count(groups_seen, binding.group) == 0) {
          groups_seen.push_back(binding.group);
          for_memory(instruction);
        }
        break;
      default:
        break;
    }
    timed.push_back(instruction);
    ++memory.timed_after;
  }
  memory.untimed = std::ssize(block) - std::ssize(timed);
}

bool names_a_frame(const Instruction& instruction) {
  return instruction.op == Op::call && instruction.b != program::same_frame;
}

/// A stage with n micro-batches in flight has a loop of n of them, one for each frame. Without
/// frames a loop of one will do, and it starts sooner and ends later.
void drop_frames(std::vector<Block>& blocks, std::size_t number) {
  Block flat;
  bool has_frames = false;
  for (const Instruction& instruction : blocks[number]) {
    if (instruction.op == Op::repeat && std::ranges::all_of(blocks[instruction.a], names_a_frame)) {
      const Block& body = blocks[instruction.a];
      for (std::uint32_t i = 0; i < instruction.b; ++i)
        flat.insert(flat.end(), body.begin(), body.end());
    } else {
      flat.push_back(instruction);
    }
  }
  for (Instruction& instruction : flat) {
    if (!names_a_frame(instruction)) continue;
    instruction.b = program::same_frame;
    has_frames = true;
  }
  if (!has_frames) return;
  const auto is_call = [](const Instruction& instruction) { return instruction.op == Op::call; };
  const auto first = std::ranges::find_if(flat, is_call);
  const auto last = std::find_if_not(first, flat.end(), is_call);
  const program::Loop loop = program::find_loop({first, last});
  if (loop.times > 0) {
    const auto body = first + std::ptrdiff_t(loop.start);
    const auto id = append<std::uint32_t>(blocks, Block(body, body + std::ptrdiff_t(loop.period)));
    *body = {Op::repeat, program::Stream::compute, id, std::uint32_t(loop.times)};
    flat.erase(body + 1, body + std::ptrdiff_t(loop.period * loop.times));
  }
  blocks[number] = Block(flat.begin(), flat.end());
}

}  // namespace

std::optional<SplitProgram> split_program(const BoundProgram& bound) {
  const program::Program& program = bound.program;
  if (program.frames == 1 && bound.ranks.size() == program.roles.size()) return std::nullopt;
  for (const Block& block : program.blocks) {
    if (defers_a_free(bound, block)) return std::nullopt;
  }
  SplitProgram split{std::vector<SplitProgram::MemoryBlock>(program.blocks.size()),
                     std::vector<Block>(program.blocks.size())};
  for (std::size_t i = 0; i < program.blocks.size(); ++i)
    split_block(bound, program.blocks[i], split.memory[i], split.timed[i]);

  const auto needs_frame = [](const BufferInfo& info) { return info.framed && !is_on_gpu(info); };
  if (program.frames == 1 || std::ranges::any_of(bound.buffers, needs_frame)) return split;
  std::vector<bool> done(program.blocks.size());
  for (const program::Role& role : program.roles) {
    for (const program::BlockId section : role.blocks) {
      if (!done[index(section)]) drop_frames(split.timed, index(section));
      done[index(section)] = true;
    }
  }
  return split;
}

}  // namespace shardsim::engine
