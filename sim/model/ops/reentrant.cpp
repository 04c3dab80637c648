#include "sim/model/ops/reentrant.hpp"

#include "sim/model/autograd/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

Tensor enter_checkpoint(ModuleId layer, const Tensor& x) {
  const Behaviours& behaviours = x.trace().behaviours();
  if (!behaviours.reentrant_checkpointing || !behaviours.holds_frozen_layer_inputs) return x;
  Op op({&x});
  op.save(x);
  return op.finish(x, [layer](Backward& b) {
    b.trace().cache(layer, 0) = detach(b.saved(0));
    b.trace().cache(layer, 1) = b.grad();
    b.give(0, b.grad());
  });
}

}  // namespace shardsim::model
