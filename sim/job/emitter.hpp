// What frameworks write their instructions with, and where they keep their state.
//
// What a hook emits depends on what happened before: a unit that is gathered already is not
// gathered again. If all such state is in the Emitter, the driver can lower a pass once for each
// state in which it starts, and reuse that block for every later micro-batch.
//
//   Slot full = emit.slot({bytes, label, Category::gathered});
//   if (!emit.live(full)) emit.fill(full, Stream::gather);   // In the hook before forward.
//   emit.drop(full);                                         // In the hook after it.
#pragma once

#include <vector>

#include "sim/job/mesh.hpp"
#include "sim/program/builder.hpp"

namespace shardsim::job {

using program::Buffer;
using program::BufferId;
using program::EventId;
using program::Label;
using program::Space;
using program::Stream;

/// One number of a framework's state, at first 0.
enum class Cell : std::uint32_t {};

/// A buffer that comes and goes across hooks.
struct Slot {
  BufferId buffer{};
  Cell live{};
};

class Emitter {
 public:
  using State = std::vector<std::int64_t>;

  explicit Emitter(program::Builder& builder) : out(builder) {}

  program::Builder& out;
  State state;

  Cell cell() { return append<Cell>(state, 0); }
  std::int64_t& operator[](Cell cell) { return state[index(cell)]; }

  Slot slot(const Buffer& buffer) { return {out.declare(buffer), cell()}; }
  [[nodiscard]] bool live(Slot slot) const { return state[index(slot.live)] != 0; }
  [[nodiscard]] Buffer buffer(BufferId id) const { return out.program().buffers[index(id)]; }
  [[nodiscard]] Bytes bytes(Slot slot) const { return buffer(slot.buffer).bytes; }
  /// Allocates the slot unless it is live.
  void fill(Slot slot, Stream stream = Stream::compute);
  /// Frees the slot if it is live.
  void drop(Slot slot);
  /// The slot takes over a tensor.
  void adopt(BufferId tensor, Slot slot);
  /// Empties a live slot without freeing, and gives its tensor.
  BufferId take(Slot slot);

  /// Memory-bound kernels that read and write `bytes` in all.
  void pointwise(Bytes bytes, Label label, Stream stream = Stream::compute, Count launches = 1);
  /// Writes a copy of `source` into the new buffer `copy` and frees `source`.
  BufferId convert(BufferId source, const Buffer& copy, Stream stream = Stream::compute);
  /// Nothing happens along an axis of one rank.
  void collective(const Transfer& transfer, Label label, const MeshAxis& axis, Stream stream);
  /// A copy between GPU and host. From or to pageable memory it blocks the host.
  void upload(Bytes bytes, Space host, Label label, Stream stream, float imbalance = 1);
  void download(Bytes bytes, Space host, Label label, Stream stream, float imbalance = 1);
  /// Work that the host thread does and waits for.
  void on_host(TransferKind kind, Bytes bytes, Label label);

 private:
  void copy(const Transfer& transfer, bool blocks, Label label, Stream stream);
};

/// Stops the host from running more than `depth` recorded events ahead of the GPU.
class Throttle {
 public:
  Throttle(Emitter& emit, int depth);

  /// Waits for the oldest event if `depth` are pending.
  void admit();
  void push(EventId event);
  void clear();

 private:
  void pop();

  Emitter& emit_;
  int depth_;
  Cell count_;
  std::vector<Cell> pending_;
};

}  // namespace shardsim::job
