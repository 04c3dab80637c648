#include "sim/job/pipeline_stage.hpp"

#include <algorithm>

namespace shardsim::job {

PipelineStage::PipelineStage(const Scenario& resolved, const Platform& hardware,
                             const model::Weights& held, const model::Tape& sample,
                             program::Builder& builder, int own_gpu)
    : scenario(resolved),
      options(resolved.strategy.options),
      behaviours(resolved.behaviours),
      host_work(resolved.behaviours.host_work),
      platform(hardware),
      weights(held),
      tape(sample),
      mesh(resolved.strategy, hardware),
      dtypes(dtypes_of(resolved)),
      emit(builder),
      gpu(own_gpu),
      first_scope_(builder.program().scopes.size()),
      read_by_(held.modules.size()),
      tied_(held.parameters.size()) {
  for (const model::Module& module : weights.modules) builder.scope(module.name);
  for (std::size_t i = 0; i < weights.parameters.size(); ++i) {
    parameters.push_back(ParamId(i));
    read_by_[index(weights.parameters[i].module)].push_back(ParamId(i));
  }

  std::uint32_t entered = 0;
  for (const model::Event& event : tape.forward) {
    if (event.action == model::Action::enter) entered = event.subject;
    if (event.action != model::Action::borrow) continue;
    std::vector<ParamId>& read = read_by_[entered];
    const ParamId id{event.subject};
    if (std::find(read.begin(), read.end(), id) == read.end()) read.push_back(id);
    tied_[event.subject] = true;
  }

  for (const model::Event& event : tape.backward) {
    if (event.action == model::Action::gradient) gradient_order.push_back(ParamId{event.subject});
  }
  trained = gradient_order;
  std::sort(trained.begin(), trained.end());
}

Dtype PipelineStage::reduce_dtype(ParamId id) const {
  return scenario.strategy.reduce_dtype.value_or(dtypes.compute.of((*this)[id]));
}

Bytes PipelineStage::unsplit(ParamId id, Bytes bytes) const {
  return static_cast<Bytes>(__int128_t{bytes} * (*this)[id].whole_elements / (*this)[id].elements);
}

Count PipelineStage::elements(const std::vector<ParamId>& ids) const {
  Count total = 0;
  for (const ParamId id : ids) total += (*this)[id].elements;
  return total;
}

}  // namespace shardsim::job
