#include "sim/strategy/frameworks/single.hpp"

#include "sim/strategy/loader.hpp"

namespace shardsim::strategy {
namespace {

std::vector<OptimizedTensor> whole_parameters(const Stage& stage) {
  std::vector<OptimizedTensor> tensors;
  tensors.reserve(stage.trained.size());
  for (const ParamId id : stage.trained) {
    tensors.push_back(
        {stage[id].elements, stage[id].rows, stage.dtypes.kept.of(stage[id]), stage.label(id, "")});
  }
  return tensors;
}

}  // namespace

Single::Single(Stage& stage)
    : stage_(stage), gradients_(stage), optimizer_(stage, whole_parameters(stage)) {}

void Single::initialise() { weights_ = Loader(stage_).place_all(); }

void Single::gradient(ParamId parameter, BufferId tensor, const Pass& /*pass*/) {
  gradients_.accumulate(parameter, tensor);
}

void Single::step() {
  optimizer_.clip();
  optimizer_.run();
  gradients_.drop_all();
}

void Single::save(Snapshot& snapshot) {
  for (const ParamId id : stage_.saved()) snapshot.add_resident(weights_[index(id)]);
  if (!snapshot.settings().optimizer) return;
  for (const BufferId state : optimizer_.state()) snapshot.add_resident(state);
}

std::unique_ptr<Wrapper> wrap_single(Stage& stage) { return std::make_unique<Single>(stage); }

}  // namespace shardsim::strategy
