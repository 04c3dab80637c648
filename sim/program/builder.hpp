// Writes a Program, one verb for each instruction.
#pragma once

#include <string>
#include <utility>

#include "sim/program/program.hpp"

namespace shardsim::program {

class Builder {
 public:
  /// The tables, for what no verb covers: sections, roles and frames.
  Program& program() { return program_; }

  BufferId declare(const Buffer& buffer) {
    const auto id = append<BufferId>(program_.buffers, buffer);
    program_.buffers.back().owner = owner_;
    return id;
  }
  /// The buffers that `body` declares belong to `owner`.
  template <typename Body>
  void on_behalf_of(Owner owner, Body&& body) {
    const Owner before = std::exchange(owner_, owner);
    body();
    owner_ = before;
  }
  EventId event() { return EventId{program_.events++}; }
  ScopeId scope(std::string name) { return append<ScopeId>(program_.scopes, std::move(name)); }
  /// The communicator of this name and shape, made on first use.
  GroupId group(const std::string& name, int stride, int size);

  /// The instructions that `body` emits. Calls may be nested.
  template <typename Body>
  Block collect(Body&& body) {
    const auto start = std::ssize(current_);
    body();
    Block code(current_.begin() + start, current_.end());
    current_.resize(start);
    return code;
  }
  /// The same, as a new block.
  template <typename Body>
  BlockId block(Body&& body) {
    return append<BlockId>(program_.blocks, collect(body));
  }
  /// Writes in place: copying fields that were just stored one by one would stall the processor.
  void emit(Instruction instruction) {
    Instruction& added = current_.emplace_back();
    added.op = instruction.op;
    added.stream = instruction.stream;
    added.a = instruction.a;
    added.b = instruction.b;
  }

  void kernel(const Kernel& kernel, Label label, Stream stream = Stream::compute) {
    emit(Op::kernel, stream, append<std::uint32_t>(program_.kernels, KernelOp{kernel, label.name}),
         label.scope);
  }
  /// A copy or host work; with a group, a collective; with a peer too, a send.
  void transfer(const Transfer& transfer, Label label, Stream stream, GroupId group = no<GroupId>,
                int peer = 0) {
    emit(Op::transfer, stream, add({transfer, label.name, group, peer}), label.scope);
  }
  void receive(Bytes bytes, Label label, Stream stream, GroupId group, int peer) {
    emit(Op::receive, stream, add({{TransferKind::send, bytes}, label.name, group, peer}),
         label.scope);
  }
  void host_ops(Count count) { emit(Op::host_ops, Stream::compute, count); }

  void alloc(BufferId buffer, Stream stream = Stream::compute, ScopeId scope = no<ScopeId>) {
    emit(Op::alloc, stream, buffer, scope);
  }
  /// Declares a buffer and allocates it.
  BufferId alloc(const Buffer& buffer, Stream stream = Stream::compute) {
    const BufferId id = declare(buffer);
    alloc(id, stream);
    return id;
  }
  void free(BufferId buffer) { emit(Op::free, Stream::compute, buffer); }
  void move(BufferId from, BufferId to) { emit(Op::move, Stream::compute, from, to); }
  void record_stream(BufferId buffer, Stream stream) { emit(Op::record_stream, stream, buffer); }
  void reads(BufferId buffer, Stream stream) { emit(Op::use, stream, buffer, 0); }
  void writes(BufferId buffer, Stream stream) { emit(Op::use, stream, buffer, 1); }
  void empty_cache() { emit(Op::empty_cache, Stream::compute); }

  void record(EventId event, Stream stream) { emit(Op::record_event, stream, event); }
  /// A new event for the work queued on `stream` so far.
  EventId record(Stream stream) {
    const EventId id = event();
    record(id, stream);
    return id;
  }
  void wait(Stream stream, EventId event) { emit(Op::wait_event, stream, event); }
  /// Stream.wait_stream
  void wait(Stream stream, Stream other) {
    if (stream != other) wait(stream, record(other));
  }
  void sync(EventId event) { emit(Op::sync_event, Stream::compute, event); }
  void sync(Stream stream) { emit(Op::sync_stream, stream); }
  void sync_device() { emit(Op::sync_device, Stream::compute); }

  void phase(Phase phase) { emit(Op::phase, Stream::compute, phase); }
  void probe(Probe probe) { emit(Op::probe, Stream::compute, probe); }
  void call(BlockId block, std::uint32_t frame = same_frame) {
    emit(Op::call, Stream::compute, block, frame);
  }
  void repeat(BlockId block, Count times) {
    if (times > 0) emit(Op::repeat, Stream::compute, block, times);
  }

 private:
  template <typename A = int, typename B = int>
  void emit(Op op, Stream stream, A a = 0, B b = 0) {
    emit({op, stream, static_cast<std::uint32_t>(a), static_cast<std::uint32_t>(b)});
  }
  std::uint32_t add(const TransferOp& transfer) {
    return append<std::uint32_t>(program_.transfers, transfer);
  }

  Program program_;
  Block current_;  ///< Of every open `collect`, the outermost first.
  Owner owner_ = Owner::policy;
};

}  // namespace shardsim::program
