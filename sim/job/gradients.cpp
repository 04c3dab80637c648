#include "sim/job/gradients.hpp"

namespace shardsim::job {

Gradients::Gradients(PipelineStage& stage, std::optional<Dtype> sums) : stage_(stage) {
  for (const ParamId id : stage.parameters) {
    const Bytes bytes = sums && stage[id].trainable ? stage[id].elements * size_of(*sums)
                                                    : stage.dtypes.compute.bytes(stage[id]);
    slots_.push_back(stage.emit.slot({bytes, stage.label(id, "gradient"), Category::gradients}));
  }
}

void Gradients::accumulate(ParamId id, BufferId tensor) {
  const Slot slot = (*this)[id];
  if (stage_.emit.live(slot)) {
    add_elsewhere(id, tensor, stage_.emit.bytes(slot));
  } else if (stage_.emit.bytes(slot) != stage_.dtypes.compute.bytes(stage_[id])) {
    stage_.emit.fill(slot);
    add_elsewhere(id, tensor, stage_.emit.bytes(slot));
  } else {
    stage_.emit.adopt(tensor, slot);
  }
}

void Gradients::add_elsewhere(ParamId id, BufferId tensor, Bytes sum_bytes) {
  Emitter& emit = stage_.emit;
  emit.out.kernel({.dispatch = Dispatch::autograd,
                   .bytes = stage_.dtypes.compute.bytes(stage_[id]) + 2 * sum_bytes},
                  stage_.label(id, "accumulate gradient"));
  emit.out.free(tensor);
}

void Gradients::drop_all() {
  for (const Slot slot : slots_) stage_.emit.drop(slot);
}

}  // namespace shardsim::job
