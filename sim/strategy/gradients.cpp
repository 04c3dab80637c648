#include "sim/strategy/gradients.hpp"

namespace shardsim::strategy {

Gradients::Gradients(Stage& stage) : stage_(stage) {
  for (const ParamId id : stage.parameters) {
    slots_.push_back(stage.emit.slot(
        {stage.dtypes.compute.bytes(stage[id]), stage.label(id, "gradient"), Category::gradients}));
  }
}

void Gradients::accumulate(ParamId id, BufferId tensor) {
  const Slot slot = (*this)[id];
  if (stage_.emit.live(slot)) {
    add_elsewhere(id, tensor, stage_.emit.bytes(slot));
  } else {
    stage_.emit.adopt(tensor, slot);
  }
}

void Gradients::add_elsewhere(ParamId id, BufferId tensor, Bytes sum_bytes) {
  Emitter& emit = stage_.emit;
  emit.out.kernel(
      {.dispatch = Dispatch::autograd, .bytes = emit.bytes((*this)[id]) + 2 * sum_bytes},
      stage_.label(id, "accumulate gradient"));
  emit.out.free(tensor);
}

void Gradients::drop_all() {
  for (const Slot slot : slots_) stage_.emit.drop(slot);
}

}  // namespace shardsim::strategy
