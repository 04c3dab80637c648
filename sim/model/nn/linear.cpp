#include "sim/model/nn/linear.hpp"

#include <algorithm>
#include <optional>

#include "sim/base/text.hpp"
#include "sim/model/nn/embedding.hpp"
#include "sim/model/ops/collectives.hpp"
#include "sim/model/ops/extras.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

constexpr std::array<std::string_view, 11> role_names{
    "",        "q_proj",    "k_proj",  "v_proj", "o_proj", "gate_proj",
    "up_proj", "down_proj", "lm_head", "",       ""};

/// Transformer Engine's matmuls add into Megatron's gradient buffer, and hand autograd a stand-in
/// that they keep for good, one for each shape of weight (module/base.py, get_dummy_wgrad). The
/// projections that `project` runs together are one weight there.
void add_gradient_stand_in(const Scope& scope, Count out, Count in, bool may_join) {
  Blueprint& blueprint = scope.blueprint();
  const Workload& workload = scope.workload();
  if (!blueprint.megatron_core() || workload.kernels != Kernels::fused ||
      workload.mode != Mode::train || workload.lora)
    return;
  const Bytes bytes = Shape{out, in, size_of(compute_dtype(workload.precision))}.elements();
  std::vector<ModuleBuffer>& buffers = blueprint.buffers;
  const auto parent = [&](ModuleId id) { return blueprint.modules[index(id)].module.parent; };
  const auto last = std::find_if(buffers.rbegin(), buffers.rend(), [](const ModuleBuffer& buffer) {
    return buffer.shared_width > 0;
  });
  if (may_join && last != buffers.rend() && last->shared_width == in &&
      parent(last->module) == parent(scope.id())) {
    last->bytes += bytes;
    return;
  }
  buffers.push_back({scope.id(), bytes, in});
}

Split split_of(Role role) {
  if (role == Role::none) return Split::none;
  return role == Role::o_proj || role == Role::down_proj || role == Role::row ? Split::row
                                                                              : Split::column;
}

/// Whether `lora.targets` has an entry that `matches`, which is then noted as found.
template <typename Matches>
bool is_target(const Scope& scope, const Matches& matches) {
  const std::vector<std::string>& targets = scope.workload().lora->targets;
  bool found = false;
  for (std::size_t i = 0; i < targets.size(); ++i)
    if (matches(targets[i])) scope.blueprint().lora_target_found[i] = found = true;
  return found;
}

/// peft's rule: a target is the module's dotted name, or its last components.
bool names_module(std::string_view target, std::string_view module) {
  return module.ends_with(target) &&
         (module.size() == target.size() || module[module.size() - target.size() - 1] == '.');
}

}  // namespace

// --------------------------------------------------------------------------------- construction

Linear::Linear(const Scope& parent, std::string_view name, Count in, Slice out,
               const LinearOptions& options)
    : options_(options) {
  build(parent, name, in, {out});
}

Linear Linear::fused(const Scope& parent, std::string_view name, Count in,
                     std::initializer_list<Slice> out, const LinearOptions& options) {
  Linear linear;
  linear.options_ = options;
  linear.build(parent, name, in, out);
  return linear;
}

Count Linear::local_in(const Scope& scope, Count in) const {
  return split_ == Split::row ? scope.local(in) : in;
}

Count Linear::local_out(const Scope& scope, const Slice& slice) const {
  if (split_ != Split::column) return slice.width;
  return slice.role == Role::lm_head ? local_vocabulary(scope, slice.width)
                                     : scope.local(slice.width, slice.unit);
}

ParamId Linear::add_matrix(const Scope& scope, Count out, Count in, Count total) const {
  if (options_.experts == 0) return scope.parameter("weight", {out, in}, total);
  const int ep = scope.scenario().strategy.ep;
  const ParamId id = scope.parameter("weight", {ceil_div(options_.experts, ep), out, in},
                                     Shape::product(total, options_.experts));
  Parameter& parameter = scope.blueprint().parameters.back().parameter;
  parameter.expert = ep > 1;
  parameter.expert_rows = out;
  return id;
}

void Linear::build(const Scope& parent, std::string_view name, Count in,
                   std::initializer_list<Slice> out) {
  const Scope scope = parent.child(name);
  const Workload& workload = scope.workload();
  const Role role = out.begin()->role;
  id_ = scope.id();
  split_ = options_.replicated || scope.in_tower() ? Split::none : split_of(role);
  options_.is_head = options_.is_head || role == Role::lm_head;
  const Quantization& quantization = scope.blueprint().quantization;
  quantised_ = !options_.is_head && options_.tied == no<ParamId> && !scope.is_saved() &&
               quantization.covers(scope.name(), options_.experts > 0, scope.in_tower());
  fp8_ = workload.precision == Precision::fp8_mixed && !options_.is_head && !quantised_;

  Count width = 0, local_width = 0;
  for (const Slice& slice : out) {
    width += slice.width;
    local_width += local_out(scope, slice);
  }
  const Count depth = local_in(scope, in);
  if (options_.tied != no<ParamId>) {
    // peft's copies of tied modules are not tied.
    std::vector<ParameterSpec>& all = scope.blueprint().parameters;
    weight_ = ParamId(index(options_.tied) - (all[index(options_.tied)].is_copy ? 1 : 0));
    if (scope.is_saved()) {
      ParameterSpec copy = all[index(weight_)];
      copy.parameter.module = id_;
      copy.parameter.trainable = true;
      weight_ = append<ParamId>(all, std::move(copy));
    } else {
      scope.borrow(weight_);
    }
  } else {
    const Count total = Shape::product(width, in);
    weight_ = options_.transposed ? add_matrix(scope, depth, local_width, total)
                                  : add_matrix(scope, local_width, depth, total);
    if (quantised_)
      quantization.pack(scope.blueprint().parameters.back().parameter, depth,
                        scope.scenario().behaviours);
  }
  const Behaviours& behaviours = scope.scenario().behaviours;
  const bool grouped = options_.experts > 0 && !behaviours.loops_over_experts;
  functional_ = !grouped && !options_.separate_bias && !options_.transposed;
  scope.blueprint().parameters[index(weight_)].parameter.saved_as_view =
      !quantised_ && !options_.transposed && (!functional_ || behaviours.linear_keeps_weight);
  add_gradient_stand_in(scope, local_width, depth, split_ == Split::column && out.size() == 1);
  // Transformer Engine keeps each weight in FP8 by rows and by columns.
  if (fp8_ && scope.blueprint().megatron_core())
    scope.buffer(2 * scope.blueprint().parameters[index(weight_)].parameter.elements);
  if (options_.bias) bias_ = scope.parameter("bias", {local_width}, width);
  if (workload.lora && options_.adaptable && !scope.frozen() && !scope.is_saved())
    add_adapters(scope, in, out);
  if (has_adapters() && options_.experts == 0 && options_.tied == no<ParamId> && !options_.is_head)
    add_base_layer(scope);
}

// peft moves the layer into a child, which returns before the adapters run. A head keeps its
// weight, since a chunked loss multiplies by it many times in one call.
void Linear::add_base_layer(const Scope& scope) {
  base_layer_ = StatelessModule(scope, "base_layer");
  if (!base_layer_.is_hooked()) return;
  for (const ParamId id : {weight_, bias_}) {
    if (id != no<ParamId>)
      scope.blueprint().parameters[index(id)].parameter.module = base_layer_.id();
  }
}

void Linear::add_adapter(const Scope& scope, std::string_view suffix, Count in, Count out,
                         Count local_out) {
  const Count rank = scope.workload().lora->rank;
  const auto add = [&](const Scope& half, Count rows, Count columns, Count total) {
    const ParamId id = add_matrix(half, rows, columns, total);
    Parameter& parameter = scope.blueprint().parameters.back().parameter;
    parameter.trainable = parameter.adapter = true;
    return id;
  };
  const Dropout dropout(scope, std::string("lora_dropout").append(suffix),
                        scope.workload().lora->dropout);
  const Scope a = scope.child(std::string("lora_A").append(suffix));
  const ParamId a_weight = add(a, rank, local_in(scope, in), rank * in);
  const Scope b = scope.child(std::string("lora_B").append(suffix));
  adapters_.push_back({a.id(), b.id(), a_weight, add(b, local_out, rank, rank * out), dropout});
}

// A module's own name takes one pair for its whole output, as in peft. Llama's names take a pair
// for each slice, as loralib's MergedLinear does.
void Linear::add_adapters(const Scope& scope, Count in, std::initializer_list<Slice> out) {
  const bool whole = is_target(scope, [&](const std::string& target) {
    return names_module(lower_case(target), lower_case(scope.name())) ||
           (target == "all-linear" && !options_.is_head);
  });
  Count width = 0, local_width = 0;
  for (const Slice& slice : out) {
    width += slice.width;
    local_width += local_out(scope, slice);
    const std::string_view role = role_names[index(slice.role)];
    if (role.empty() || scope.in_tower()) continue;
    if (is_target(scope, [&](const std::string& target) { return target == role; }) && !whole)
      add_adapter(scope, out.size() > 1 ? std::string(".").append(role) : "", in, slice.width,
                  local_out(scope, slice));
  }
  if (whole) add_adapter(scope, "", in, width, local_width);
}

// -------------------------------------------------------------------------------------- forward

Affine Linear::affine(Trace& trace) const {
  return {trace.parameter(weight_), trace.parameter(bias_)};
}

Multiplication Linear::how(Split split) const {
  return {.split = options_.experts > 0 ? Split::none : split,
          .transposed = options_.transposed,
          .fp8 = fp8_,
          .functional = functional_};
}

Tensor Linear::operator()(const Tensor& x) const {
  Trace& trace = x.trace();
  const Call call(trace, id_);
  const bool communicates =
      split_ != Split::none && trace.strategy().tp > 1 && options_.experts == 0;
  if (!communicates) return local_product(x);
  if (plain()) {
    const Affine weights = affine(trace);
    return std::move(multiply(x, {&weights, 1}, how(split_))[0]);
  }
  return split_ == Split::row ? leave_tensor_parallel(local_product(x))
                              : local_product(enter_tensor_parallel(x));
}

std::vector<Tensor> Linear::in_chunks(const Tensor& x, Count chunks) const {
  const Call call(x.trace(), id_);
  const Tensor rows = reshape(enter_tensor_parallel(x), {-1, x.size(-1)});
  std::vector<Tensor> parts = chunk(rows, chunks);
  for (Tensor& part : parts) part = local_product(part);
  return parts;
}

Tensor Linear::local_product(const Tensor& x) const {
  if (!options_.clipped) return adapted_product(x);
  const Tensor y = adapted_product(clamp(x));
  return clamp(y);
}

Tensor Linear::base_product(const Tensor& x) const {
  Affine weights = affine(x.trace());
  const Tensor later_bias = options_.separate_bias ? std::exchange(weights.bias, {}) : Tensor{};
  // Autocast caches the casts of parameters, and `w.T` is none.
  if (options_.separate_bias && x.trace().modes.autocast)
    weights.weight = reshape(weights.weight, weights.weight.shape);
  const Tensor result = quantised_ ? multiply_quantised(x, weights, options_.transposed)
                                   : std::move(multiply(x, {&weights, 1}, how(Split::none))[0]);
  return later_bias ? result + later_bias : result;
}

Tensor Linear::adapted_product(const Tensor& x) const {
  Tensor result = base_layer_(x.trace(), [&] { return base_product(x); });
  return adapters_.empty() || x.trace().settings().adapters_off ? result
                                                                : adapt(std::move(result), x);
}

// peft/tuners/lora/layer.py, Linear.forward, and bnb.py, Linear4bit.forward.
Tensor Linear::adapt(Tensor result, Tensor x) const {
  Trace& trace = x.trace();
  const Dtype dtype = result.dtype;
  if (quantised_ && trace.workload().quantize == Quantize::nf4) result = clone(result);
  if (!quantised_ || !trace.modes.autocast)
    x = to(x, trace.settings().adapters_show_fp32 ? Dtype::fp32 : trace.settings().adapters);
  for (const Adapter& adapter : adapters_) {
    Tensor update = adapter.dropout(x);
    for (const auto& [module, weight] :
         {std::pair(adapter.a_module, adapter.a), std::pair(adapter.b_module, adapter.b)}) {
      const Call call(trace, module);
      update = linear(update, trace.parameter(weight), {});
    }
    update = scale(update);
    if (quantised_ && !trace.modes.autocast) update = to(update, dtype);
    result = update.shape == result.shape ? result + update : add_to_slice(result, update);
  }
  return to(result, dtype);
}

std::array<Tensor, 3> project(const Tensor& x, std::initializer_list<const Linear*> all) {
  Trace& trace = x.trace();
  const Linear& first = **all.begin();
  const bool split = first.split_ == Split::column && trace.strategy().tp > 1;
  const bool compiled = trace.workload().kernels == Kernels::compiled;  // Equal casts are merged.
  bool together = split || trace.blueprint().megatron_core() || (compiled && first.fp8_);
  for (const Linear* linear : all) together = together && linear->plain();

  std::size_t count = 0;
  if (!together) {
    Tensor input = split ? enter_tensor_parallel(x) : x;
    if (compiled) input = autocast_down(input);
    std::array<Tensor, 3> outputs;
    for (const Linear* linear : all) {
      const Call call(trace, linear->id_);
      outputs[count++] = linear->local_product(input);
    }
    return outputs;
  }
  std::array<std::optional<Call>, 3> calls;
  std::array<Affine, 3> weights;
  for (const Linear* linear : all) {
    calls[count].emplace(trace, linear->id_);
    weights[count++] = linear->affine(trace);
  }
  return multiply(x, {weights.data(), count}, first.how(first.split_));
}

}  // namespace shardsim::model
