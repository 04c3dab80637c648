// Plain PyTorch: the whole model, its gradients and its optimizer on one GPU. DDP builds on it.
#pragma once

#include "sim/frameworks/common.hpp"
#include "sim/job/gradients.hpp"
#include "sim/job/optimizer.hpp"

namespace shardsim::frameworks {

class Single : public FrameworkHooks {
 public:
  explicit Single(PipelineStage& stage);

  void initialise() override;
  void gradient(ParamId parameter, BufferId tensor, const Pass& pass) override;
  void step() override;
  void save(StateDict& state_dict) override;

 protected:
  PipelineStage& stage_;
  Gradients gradients_;
  OptimizerStep optimizer_;
  std::vector<BufferId> weights_;
};

std::unique_ptr<FrameworkHooks> wrap_single(PipelineStage& stage);

/// Puts the whole model on each GPU, as accelerate's prepare_model does in evaluation mode.
void leave_unwrapped(Scenario& scenario);

}  // namespace shardsim::frameworks
