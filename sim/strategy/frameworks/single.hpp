// Plain PyTorch: the whole model, its gradients and its optimizer on one GPU. DDP builds on it.
#pragma once

#include "sim/strategy/gradients.hpp"
#include "sim/strategy/optimizer.hpp"
#include "sim/strategy/wrapper.hpp"

namespace shardsim::strategy {

class Single : public Wrapper {
 public:
  explicit Single(Stage& stage);

  void initialise() override;
  void gradient(ParamId parameter, BufferId tensor, const Pass& pass) override;
  void step() override;
  void save(Snapshot& snapshot) override;

 protected:
  Stage& stage_;
  Gradients gradients_;
  OptimizerStep optimizer_;
  std::vector<BufferId> weights_;
};

}  // namespace shardsim::strategy
