#include "sim/job/state_dict.hpp"

namespace shardsim::job {

StateDict::StateDict(Emitter& emit, const Save& save, bool leader)
    : emit_(emit), save_(save), keeps_(leader || save.sharded || !save.rank0_only) {}

void StateDict::add_resident(BufferId tensor) {
  if (keeps_) add(emit_.buffer(tensor));
}

void StateDict::add_private(BufferId tensor) { add(emit_.buffer(tensor)); }

void StateDict::add(const Buffer& tensor) {
  if (tensor.space != Space::device) return;
  to_host(tensor.bytes, {tensor.label.scope, "state dict"});
  if (save_.to_cpu) return;
  // torch.save copies one storage at a time to the host (serialization.py, _save).
  emit_.out.free(held_.back());
  held_.pop_back();
}

void StateDict::add_gathered(Bytes bytes, Label label) {
  if (!keeps_) return;
  label.name = "state dict";
  if (save_.to_cpu) {
    to_host(bytes, label);
  } else {
    held_.push_back(emit_.out.alloc({bytes, label, Category::gathered}));
    emit_.pointwise(2 * bytes, label);
  }
}

void StateDict::gather(Bytes bytes, Label label, const MeshAxis& axis) {
  const BufferId whole = emit_.out.alloc({bytes, label, Category::gathered});
  emit_.collective({TransferKind::all_gather, bytes}, label, axis, Stream::compute);
  if (keeps_ && !save_.to_cpu) {
    held_.push_back(whole);
    return;
  }
  add_gathered(bytes, label);
  emit_.out.free(whole);
}

void StateDict::to_host(Bytes bytes, Label label) {
  held_.push_back(emit_.out.alloc({bytes, label, Category::buffers, Space::pageable}));
  emit_.download(bytes, Space::pageable, label, Stream::compute);
}

void StateDict::finish() {
  for (const BufferId buffer : held_) emit_.out.free(buffer);
  held_.clear();
}

}  // namespace shardsim::job
