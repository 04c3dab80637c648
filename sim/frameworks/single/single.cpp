#include "sim/frameworks/single/single.hpp"

#include "sim/job/loader.hpp"

namespace shardsim::frameworks {
namespace {

std::vector<OptimizedTensor> whole_parameters(const PipelineStage& stage) {
  std::vector<OptimizedTensor> tensors;
  tensors.reserve(stage.trained.size());
  for (const ParamId id : stage.trained) {
    tensors.push_back(
        {stage[id].elements, stage[id].rows, stage.dtypes.kept.of(stage[id]), stage.label(id, "")});
  }
  return tensors;
}

std::vector<NamedStrategy> single_strategies() { return {{"single_device", {}}}; }

std::vector<OfferedLayout> single_layouts(const LayoutQuery& query) {
  if (query.world_size > 1) return {};
  return {{{}, Preference::replicated}};
}

}  // namespace

Single::Single(PipelineStage& stage)
    : stage_(stage), gradients_(stage), optimizer_(stage, whole_parameters(stage)) {}

void Single::initialise() { weights_ = Loader(stage_).place_all(); }

void Single::gradient(ParamId parameter, BufferId tensor, const Pass& /*pass*/) {
  gradients_.accumulate(parameter, tensor);
}

void Single::step() {
  optimizer_.clip();
  optimizer_.run();
  if (stage_.behaviours.zero_grad_keeps_memory) {
    stage_.emit.pointwise(
        stage_.elements(stage_.trained) * size_of(gradient_dtype(stage_.scenario)),
        unscoped("zero gradients"), Stream::compute, std::ssize(stage_.trained));
  } else {
    gradients_.drop_all();
  }
}

void Single::save(StateDict& state_dict) {
  for (const ParamId id : stage_.saved()) state_dict.add_resident(weights_[index(id)]);
  if (!state_dict.settings().optimizer) return;
  for (const BufferId state : optimizer_.state()) state_dict.add_resident(state);
}

std::unique_ptr<FrameworkHooks> wrap_single(PipelineStage& stage) {
  return std::make_unique<Single>(stage);
}

extern const FrameworkSpec single_spec{
    .name = "single",
    .traits = {.ranks = Ranks::one},
    .named_strategies = single_strategies,
    .wrap = wrap_single,
    .advisor = {.layouts = single_layouts},
    .wording = {.title = "one GPU", .how_to_choose = "one process"}};

}  // namespace shardsim::frameworks
