// The hooks through which a framework takes part in the job.
#pragma once

#include <memory>

#include "sim/strategy/snapshot.hpp"
#include "sim/strategy/stage.hpp"

namespace shardsim::strategy {

/// One micro-batch's forward or backward.
struct Pass {
  bool backward = false;
  /// Of a backward: it is the step's last, or the scenario does not skip reductions.
  bool reduces = false;
  /// Of a backward: it is the step's last.
  bool boundary = false;

  bool operator==(const Pass&) const = default;
};

/// The context in which a module runs.
enum class Visit : std::uint8_t { forward, recompute, backward };

/// A framework round one stage of the model. Whatever the hooks of a pass remember must live in
/// the stage's Emitter, since a pass is lowered once for each state and then reused.
class Wrapper {
 public:
  virtual ~Wrapper() = default;

  /// Loads the model and wraps it.
  virtual void initialise() = 0;
  /// What the framework puts off until the first forward.
  virtual void lazy_initialise() {}

  /// An interleaved pipeline is about to need this stage's weights.
  virtual void prefetch() {}
  virtual void begin(const Pass& /*pass*/) {}
  virtual void enter(ModuleId /*module*/, Visit /*visit*/, const Pass& /*pass*/) {}
  virtual void exit(ModuleId /*module*/, Visit /*visit*/, const Pass& /*pass*/) {}
  /// Takes over `tensor`, which is none when the kernel added it in place.
  virtual void gradient(ParamId parameter, BufferId tensor, const Pass& pass) = 0;
  virtual void end(const Pass& /*pass*/) {}

  /// Reductions that wait until every backward of the step has run.
  virtual void finish_gradients() {}
  /// The optimizer's step and zero_grad.
  virtual void step() = 0;
  /// Hands `snapshot` the tensors of a checkpoint.
  virtual void save(Snapshot& snapshot) = 0;
};

// One for each file in frameworks/.
std::unique_ptr<Wrapper> wrap_single(Stage& stage);
std::unique_ptr<Wrapper> wrap_ddp(Stage& stage);
std::unique_ptr<Wrapper> wrap_fsdp1(Stage& stage);
std::unique_ptr<Wrapper> wrap_fsdp2(Stage& stage);
std::unique_ptr<Wrapper> wrap_zero(Stage& stage);
std::unique_ptr<Wrapper> wrap_zero3(Stage& stage);
std::unique_ptr<Wrapper> wrap_bf16_optimizer(Stage& stage);
std::unique_ptr<Wrapper> wrap_megatron(Stage& stage);

/// Whether DeepSpeed replaces ZeRO's optimizer with its BF16_Optimizer.
bool takes_bf16_optimizer(const Stage& stage);

}  // namespace shardsim::strategy
