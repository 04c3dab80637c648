#include "sim/model/ops/reentrant.hpp"

#include "sim/model/graph/op.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {

bool is_reentrant(const Scenario& scenario) {
  const std::optional<Framework> framework = scenario.strategy.framework;
  if (scenario.workload.checkpointing.kind == Checkpointing::Kind::selective) return false;
  return framework == Framework::megatron || framework == Framework::deepspeed ||
         (framework == Framework::fsdp1 && scenario.workload.lora);
}

Tensor enter_checkpoint(ModuleId layer, const Tensor& x) {
  Trace& trace = x.trace();
  const Strategy& strategy = trace.strategy();
  if (strategy.framework != Framework::fsdp1 || strategy.wrap.kind == Wrap::Kind::none ||
      !trace.workload().lora || !is_reentrant(trace.blueprint().scenario))
    return x;
  Op op({&x});
  op.save(x);
  return op.finish(x, [layer](Backward& b) {
    b.trace().cache(layer, 0) = detach(b.saved(0));
    b.trace().cache(layer, 1) = b.grad();
    b.give(0, b.grad());
  });
}

}  // namespace shardsim::model
