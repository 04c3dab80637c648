#include "sim/model/autograd/autograd.hpp"

#include <cstring>

#include "sim/model/autograd/model_part.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// Marks the results of a recomputation, which require gradients but never get one.
constexpr ValueId recomputed_value{0};

/// input_buffer.cpp, can_accumulate_inplace. A view shares its storage with its base.
bool can_add_in_place(const Tensor& x) {
  return x.storage->references == 1 && x.storage->kind == Storage::Kind::recorded && !x.is_view &&
         x.is_dense();
}

}  // namespace

Autograd::Autograd(Trace& trace)
    : trace_(trace),
      saver_(trace),
      values_(1),
      parameter_values_(trace.blueprint().parameters.size(), no<ValueId>) {}

ValueId Autograd::parameter_value(ParamId id) {
  ValueId& value = parameter_values_[index(id)];
  if (value != no<ValueId>) return value;
  const ParameterSpec& spec = trace_.blueprint().parameters[index(id)];
  const TraceSettings& settings = trace_.settings();
  return value = append<ValueId>(
             values_,
             Value{.shape = spec.shape,
                   .dtype = spec.parameter.adapter ? settings.adapters : settings.trainable,
                   .parameter = id});
}

bool Autograd::is_parameter(const Tensor& tensor) const {
  return tensor.requires_grad() && values_[index(tensor.value)].parameter != no<ParamId>;
}

Tensor Autograd::make_leaf(Tensor tensor) {
  tensor.value = append<ValueId>(values_, Value{.shape = tensor.shape, .dtype = tensor.dtype});
  leaves_.push_back(tensor);
  return tensor;
}

void Autograd::drop_graph() {
  for (const Tensor& leaf : leaves_) take_gradient(leaf.value);
  leaves_.clear();
}

// ----------------------------------------------------------------------------------- recording

void Autograd::begin_node(std::span<const Tensor* const> inputs) {
  if (recomputing_) return;
  open_ = {.inputs = {static_cast<std::uint32_t>(inputs_.size()),
                      static_cast<std::uint32_t>(inputs.size())},
           .saves = {static_cast<std::uint32_t>(saves_.size())},
           .call = trace_.call(),
           .launches = launch_count(trace_.modes.launches)};
  // A reentrant checkpoint runs again before any of its nodes, not only those that saved.
  if (region_ >= 0 && !regions_[region_].options.stop_early) open_.region = region_;
  for (const Tensor* input : inputs) {
    inputs_.push_back(input->value);
    if (input->requires_grad()) ++values_[index(input->value)].uses;
  }
}

void Autograd::save(const Tensor& tensor, bool wanted) {
  wanted = wanted && tensor;
  if (recomputing_) {
    const Region& region = regions_[region_];
    if (next_save_ == region.end_save) return;
    if (wanted) saves_[next_save_].tensor = tensor;
    if (++next_save_ == region.end_save && region.options.stop_early) trace_.modes.muted = true;
    return;
  }
  ++open_.saves.count;
  saves_.push_back(wanted && region_ < 0 ? saver_.pack(tensor) : Saved{});
  if (wanted && region_ >= 0) {
    open_.region = region_;
    regions_[region_].end_save = saves_.size();
  }
}

void Autograd::end_node(std::span<Tensor> outputs, void (*run)(const void*, Backward&),
                        const void* closure, std::size_t size) {
  if (recomputing_) {
    for (Tensor& output : outputs) output.value = recomputed_value;
    return;
  }
  open_.run = run;
  open_.closure = closures_.size();
  closures_.resize(closures_.size() + ceil_div(size, sizeof(Count)));
  std::memcpy(&closures_[open_.closure], closure, size);
  open_.outputs = {static_cast<std::uint32_t>(values_.size()),
                   static_cast<std::uint32_t>(outputs.size())};
  for (Tensor& output : outputs)
    output.value = append<ValueId>(values_, Value{.shape = output.shape, .dtype = output.dtype});
  nodes_.push_back(open_);
}

// ------------------------------------------------------------------------------- checkpointing

Tensor Autograd::checkpoint(const Tensor& input, LayerBody body, const CheckpointOptions& options) {
  if (!trace_.modes.grad || trace_.modes.muted || region_ >= 0) return body(input);
  const Override inside(region_, regions_.size());
  const auto first_save = static_cast<std::uint32_t>(saves_.size());
  Region& region = regions_.emplace_back(Region{.body = std::move(body),
                                                .input = saver_.pack(input),
                                                .options = options,
                                                .call = trace_.call(),
                                                .modes = trace_.modes,
                                                .sequence_split = trace_.sequence_split,
                                                .first_save = first_save,
                                                .end_save = first_save});
  Tensor output = region.body(input);
  if (region.end_save == first_save) {
    saver_.release(region.input);
    region = {};
    for (auto node = nodes_.rbegin(); node != nodes_.rend() && node->region == region_; ++node)
      node->region = -1;
  }
  return output;
}

void Autograd::recompute(Region& region) {
  trace_.emit(Action::recompute_begin);
  {
    const Override inside(region_, &region - regions_.data());
    const Override again(recomputing_, true);
    const Override modes(trace_.modes, region.modes);
    const Override split(trace_.sequence_split, region.sequence_split);
    next_save_ = region.first_save;
    region.matmuls = 0;
    saver_.unpack(region.input);
    region.body(region.input.tensor);
    ensure(next_save_ == region.end_save, "a recomputation saves what the first run saved");
    trace_.weight_casts().clear();
  }
  region.recomputed = true;
  trace_.emit(Action::recompute_end);
}

// ------------------------------------------------------------------------------------ backward

void Autograd::run_down_to(std::size_t count) {
  for (; nodes_.size() > count; nodes_.pop_back()) run_node(nodes_.back());
}

void Autograd::run_node(const Node& node) {
  bool reached = false;
  for (const Value& output : std::span(values_).subspan(node.outputs.first, node.outputs.count))
    reached = reached || output.gradient;
  if (results_.size() < node.inputs.count) results_.resize(node.inputs.count);
  if (reached) apply(node);
  release_saves(node);

  // A region lives as long as a node that saves in it.
  if (node.region >= 0) {
    auto earlier = nodes_.rbegin() + 1;
    const std::uint32_t first_save = regions_[node.region].first_save;
    while (earlier != nodes_.rend() && earlier->region < 0 && earlier->saves.first >= first_save)
      ++earlier;
    if (earlier == nodes_.rend() || earlier->region != node.region) {
      saver_.release(regions_[node.region].input);
      regions_[node.region] = {};
    }
  }

  const auto inputs = std::span(inputs_).subspan(node.inputs.first, node.inputs.count);
  for (std::size_t i = 0; i < inputs.size(); ++i)
    if (results_[i]) accumulate(inputs[i], std::move(results_[i]));
  for (const ValueId input : inputs) {
    if (input == no<ValueId>) continue;
    Value& value = values_[index(input)];
    value.reached = value.reached || reached;
    if (--value.uses == 0 && value.parameter != no<ParamId> && value.reached) hand_over(value);
  }
}

void Autograd::apply(const Node& node) {
  if (node.region >= 0 && !regions_[node.region].recomputed) {
    // A reentrant checkpoint runs again before backward enters any module inside it.
    Region& region = regions_[node.region];
    trace_.move_to(region.options.stop_early ? node.call
                                             : trace_.outermost_below(region.call, node.call));
    recompute(region);
  }
  trace_.move_to(node.call);
  for (Saved& saved : std::span(saves_).subspan(node.saves.first, node.saves.count))
    saver_.unpack(saved);

  const Override looped(trace_.modes.launches, node.launches);
  Backward backward(trace_, node);
  node.run(&closures_[node.closure], backward);
  // A recomputed tensor is owned by the node's own variables.
  if (node.region >= 0) release_saves(node);

  // engine.cpp, validate_outputs
  for (std::uint32_t i = 0; i < node.inputs.count; ++i) {
    Tensor& result = results_[i];
    if (!result) continue;
    const Value& input = values_[index(inputs_[node.inputs.first + i])];
    if (result.shape != input.shape) result = sum_to(result, input.shape);
    if (result.dtype != input.dtype) result = to(result, input.dtype);
  }
  for (Value& output : std::span(values_).subspan(node.outputs.first, node.outputs.count))
    output.gradient.storage = {};
}

void Autograd::release_saves(const Node& node) {
  for (Saved& saved : std::span(saves_).subspan(node.saves.first, node.saves.count))
    saver_.release(saved);
}

void Autograd::accumulate(ValueId target, Tensor gradient) {
  Tensor& sum = values_[index(target)].gradient;
  if (!sum)
    sum = std::move(gradient);
  else if (can_add_in_place(sum))
    trace_.launch("add_", KernelClass::pointwise, {&sum, &gradient, &sum});
  else
    sum = elementwise("add", {&sum, &gradient});
}

void Autograd::hand_over(Value& value) {
  Tensor gradient = std::move(value.gradient);
  TensorId given = no<TensorId>;
  if (!trace_.settings().gradients_in_place) {
    if (!gradient) gradient = filled(trace_, value.shape, value.dtype, "gradient");
    if (gradient.storage->references > 1) gradient = clone(gradient);
    given = trace_.give_away(std::move(gradient));
    TapeTensor& described = trace_.tape().tensors[index(given)];
    described.category = Category::gradients;
    described.name = "gradient";
  } else if (gradient) {
    const Tensor buffer = trace_.external(gradient.shape, Dtype::fp32);
    trace_.launch("add_", KernelClass::pointwise, {&buffer, &gradient, &buffer});
    gradient = {};
  }
  trace_.emit(Action::gradient, index(trace_.stage().parameters[index(value.parameter)]), given);
}

}  // namespace shardsim::model
