// The hooks through which a framework takes part in the job.
#pragma once

#include "sim/job/pipeline_stage.hpp"
#include "sim/job/state_dict.hpp"

namespace shardsim::job {

/// One micro-batch's forward or backward.
struct Pass {
  bool backward = false;
  /// Of a backward: it is the step's last, or the scenario does not skip reductions.
  bool reduces = false;
  /// Of a backward: it is the step's last.
  bool boundary = false;
  /// Of a forward: a backward will follow.
  bool saves = false;
  /// Of a forward: the model runs without the framework's hooks, after `unshard`.
  bool unwrapped = false;

  bool operator==(const Pass&) const = default;
};

/// The context in which a module runs.
enum class Visit : std::uint8_t { forward, recompute, backward };

/// A framework round one stage of the model. Whatever the hooks of a pass remember must live in
/// the stage's Emitter, since a pass is lowered once for each state and then reused.
class FrameworkHooks {
 public:
  virtual ~FrameworkHooks() = default;

  /// Loads the model and wraps it.
  virtual void initialise() = 0;
  /// What the framework puts off until the first forward.
  virtual void lazy_initialise() {}

  /// Reduces a new tape to the part that this rank's GPU runs.
  virtual void localise(model::Tape& /*tape*/) const {}
  /// Leaves every weight whole on the GPU until `shard_again`, as trainers do to generate. False if
  /// the framework goes on gathering them as they are used.
  virtual bool unshard() { return true; }
  /// `generated` says that the model has run meanwhile.
  virtual void shard_again(bool /*generated*/) {}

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
  /// Hands `state_dict` the tensors of a checkpoint.
  virtual void save(StateDict& state_dict) = 0;
};

}  // namespace shardsim::job
