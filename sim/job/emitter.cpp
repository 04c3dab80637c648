#include "sim/job/emitter.hpp"

namespace shardsim::job {

void Emitter::fill(Slot slot, Stream stream) {
  if (live(slot)) return;
  out.alloc(slot.buffer, stream);
  (*this)[slot.live] = 1;
}

void Emitter::drop(Slot slot) {
  if (!live(slot)) return;
  out.free(slot.buffer);
  (*this)[slot.live] = 0;
}

void Emitter::adopt(BufferId tensor, Slot slot) {
  ensure(!live(slot), "a slot is empty when it adopts a tensor");
  out.move(tensor, slot.buffer);
  (*this)[slot.live] = 1;
}

BufferId Emitter::take(Slot slot) {
  const BufferId tensor = out.declare(buffer(slot.buffer));
  out.move(slot.buffer, tensor);
  (*this)[slot.live] = 0;
  return tensor;
}

void Emitter::pointwise(Bytes bytes, Label label, Stream stream, Count launches) {
  out.kernel({.launches = launch_count(launches), .bytes = bytes}, label, stream);
}

BufferId Emitter::convert(BufferId source, const Buffer& copy, Stream stream) {
  const BufferId result = out.alloc(copy, stream);
  pointwise(buffer(source).bytes + copy.bytes, {copy.label.scope, "cast"}, stream);
  out.free(source);
  return result;
}

void Emitter::collective(const Transfer& transfer, Label label, const MeshAxis& axis,
                         Stream stream) {
  if (axis.size == 1) return;
  out.transfer(transfer, label, stream, out.group(axis.name, axis.stride, axis.size));
}

void Emitter::upload(Bytes bytes, Space host, Label label, Stream stream, float imbalance) {
  const bool pageable = host == Space::pageable;
  copy({pageable ? TransferKind::upload_pageable : TransferKind::upload, bytes, false, imbalance},
       pageable, label, stream);
}

void Emitter::download(Bytes bytes, Space host, Label label, Stream stream, float imbalance) {
  const bool pageable = host == Space::pageable;
  copy({pageable ? TransferKind::download_pageable : TransferKind::download, bytes, false,
        imbalance},
       pageable, label, stream);
}

void Emitter::copy(const Transfer& transfer, bool blocks, Label label, Stream stream) {
  if (transfer.bytes == 0) return;
  out.transfer(transfer, label, stream);
  if (blocks) out.sync(stream);
}

void Emitter::on_host(TransferKind kind, Bytes bytes, Label label) {
  if (bytes > 0) out.transfer({kind, bytes}, label, Stream::host);
}

Throttle::Throttle(Emitter& emit, int depth) : emit_(emit), depth_(depth), count_(emit.cell()) {
  // Nested units can free more often than they gather; older events than these have long passed.
  for (int i = 0; i < 2 * depth; ++i) pending_.push_back(emit.cell());
}

void Throttle::admit() {
  if (emit_[count_] < depth_) return;
  emit_.out.sync(static_cast<EventId>(emit_[pending_.front()]));
  pop();
}

void Throttle::push(EventId event) {
  if (emit_[count_] == std::ssize(pending_)) pop();
  emit_[pending_[emit_[count_]++]] = static_cast<std::int64_t>(event);
}

void Throttle::clear() {
  while (emit_[count_] > 0) pop();
}

void Throttle::pop() {
  for (std::size_t i = 1; i < pending_.size(); ++i) emit_[pending_[i - 1]] = emit_[pending_[i]];
  emit_[pending_.back()] = 0;
  --emit_[count_];
}

}  // namespace shardsim::job
