#include "sim/model/autograd/op.hpp"

#include "sim/model/autograd/autograd.hpp"

namespace shardsim::model {

Op::Op(std::span<const Tensor* const> inputs)
    : trace_(inputs.front()->trace()),
      grad_(std::exchange(trace_.modes.grad, false)),
      autocast_(std::exchange(trace_.modes.autocast, std::nullopt)) {
  if (!grad_ || trace_.modes.muted) return;
  for (const Tensor* input : inputs) recorded_ = recorded_ || input->requires_grad();
  if (recorded_) trace_.autograd().begin_node(inputs);
}

Op::~Op() {
  trace_.modes.grad = grad_;
  trace_.modes.autocast = autocast_;
}

void Op::save(const Tensor& tensor, bool wanted) {
  if (recorded_) trace_.autograd().save(tensor, wanted);
}

void Op::record(std::span<Tensor> outputs, void (*run)(const void*, Backward&), const void* closure,
                std::size_t size) {
  trace_.modes.grad = grad_;
  trace_.modes.autocast = autocast_;
  if (recorded_) return trace_.autograd().end_node(outputs, run, closure, size);
  for (Tensor& output : outputs) output.value = no<ValueId>;
}

bool Op::selected(Cost cost) {
  Autograd& autograd = trace_.autograd();
  if (autograd.region_ < 0 || trace_.modes.muted) return false;
  Autograd::Region& region = autograd.regions_[autograd.region_];
  return region.options.selective && (cost == Cost::attention || region.matmuls++ % 2 == 0);
}

Tensor Op::keep(Tensor result) {
  Autograd& autograd = trace_.autograd();
  autograd.regions_[autograd.region_].kept.push_back(result);
  return result;
}

Tensor Op::take_kept() {
  Autograd& autograd = trace_.autograd();
  Autograd::Region& region = autograd.regions_[autograd.region_];
  return std::move(region.kept[region.next_kept++]);
}

const Tensor& Backward::grad(int output) const {
  return trace_.autograd().values_[node_.outputs.first + output].gradient;
}

const Shape& Backward::output_shape(int output) const {
  return trace_.autograd().values_[node_.outputs.first + output].shape;
}

int Backward::outputs() const { return static_cast<int>(node_.outputs.count); }
int Backward::inputs() const { return static_cast<int>(node_.inputs.count); }

const Tensor& Backward::saved(int slot) const {
  return trace_.autograd().saves_[node_.saves.first + slot].tensor;
}

ValueId Backward::value(int input) const {
  return trace_.autograd().inputs_[node_.inputs.first + input];
}

bool Backward::needs(int input) const { return value(input) != no<ValueId>; }

bool Backward::accumulates_in_place(int input) const {
  return trace_.settings().gradients_in_place &&
         trace_.autograd().values_[index(value(input))].parameter != no<ParamId>;
}

const Shape& Backward::shape(int input) const {
  return trace_.autograd().values_[index(value(input))].shape;
}

Dtype Backward::dtype(int input) const {
  return trace_.autograd().values_[index(value(input))].dtype;
}

void Backward::give(int input, Tensor gradient) const {
  if (needs(input)) trace_.autograd().results_[input] = std::move(gradient);
}

}  // namespace shardsim::model
