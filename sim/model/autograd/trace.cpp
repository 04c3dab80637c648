#include "sim/model/autograd/trace.hpp"

#include "sim/model/autograd/autograd.hpp"
#include "sim/model/autograd/layer_runner.hpp"
#include "sim/model/autograd/model_part.hpp"
#include "sim/model/ops/ops.hpp"

namespace shardsim::model {
namespace {

/// Keeps every sum of sizes far from overflow.
constexpr Bytes largest_tensor = Bytes{1} << 50;

}  // namespace

Trace::Trace(const Blueprint& blueprint, const ModelPart& stage, const TraceSettings& settings,
             bool skip_repeats)
    : blueprint_(blueprint),
      stage_(stage),
      settings_(settings),
      calls_(1),
      weights_(new_storage(0, "weight", Storage::Kind::external)),
      autograd_(std::make_unique<Autograd>(*this)),
      layers_(std::make_unique<LayerRunner>(*this, skip_repeats)) {
  weights_->weight = true;
  modes = {
      .grad = training(),
      .autocast = settings.autocast,
      .dispatch = workload().kernels == Kernels::compiled ? Dispatch::compiled : Dispatch::python};
}

Trace::~Trace() = default;

bool Trace::recomputing() const { return autograd_->recomputing(); }

// Lengths that vary are padded to what the layout can split.
Count Trace::local_length(Count length) const {
  return round_up(ceil_div(length, strategy().cp), splits_sequence() ? strategy().tp : 1);
}

Count Trace::tokens() const { return pass_ > 0 ? 1 : local_length(settings_.seq_len); }

Count Trace::target_tokens() const {
  if (generating()) return 1;
  return local_length(workload().target_len.value_or(settings_.seq_len));
}

// ------------------------------------------------------------------------------------- tensors

StorageRef Trace::new_storage(Bytes bytes, const char* name, Storage::Kind kind) {
  if (bytes > largest_tensor) Shape::too_large();
  if (spare_.empty()) spare_.push_back(&storages_.emplace_back());
  Storage* storage = spare_.back();
  spare_.pop_back();
  *storage = {.trace = this, .bytes = bytes, .name = name, .kind = kind};
  return StorageRef(storage);
}

Tensor Trace::make(const Shape& shape, Dtype dtype, const char* name, Storage::Kind kind) {
  return {.storage = new_storage(Shape::product(shape.elements(), size_of(dtype)), name, kind),
          .shape = shape,
          .strides = contiguous_strides(shape),
          .dtype = dtype};
}

void Trace::describe(Storage& storage) {
  const ModuleId local = stage_.modules[index(module())];
  storage.id = append<TensorId>(tape_.tensors,
                                TapeTensor{.bytes = storage.bytes,
                                           .name = storage.name,
                                           .module = local == no<ModuleId> ? ModuleId{} : local});
}

void Trace::allocate(Storage& storage) {
  if (modes.muted || storage.bytes == 0) return;
  describe(storage);
  storage.kind = Storage::Kind::recorded;
  emit(Action::alloc, index(storage.id));
}

void Trace::release(Storage* storage) noexcept {
  if (storage->kind == Storage::Kind::recorded)
    events_->push_back({Action::free, static_cast<std::uint32_t>(storage->id)});
  spare_.push_back(storage);
}

Tensor Trace::empty(const Shape& shape, Dtype dtype, const char* name) {
  Tensor tensor = make(shape, dtype, name, Storage::Kind::deferred);
  allocate(*tensor.storage.get());
  return tensor;
}

Tensor Trace::workspace(Bytes bytes, const char* name) {
  Tensor scratch = empty({bytes}, Dtype::int8, name);
  if (scratch.storage->id != no<TensorId>) tape_.tensors.back().category = Category::workspace;
  return scratch;
}

StorageRef Trace::twin(const Storage& storage, bool on_host) {
  StorageRef copy = new_storage(storage.bytes, storage.name, Storage::Kind::deferred);
  allocate(*copy.get());
  tape_.tensors.back().on_host = on_host;
  return copy;
}

Tensor Trace::external(const Shape& shape, Dtype dtype) {
  return make(shape, dtype, "", Storage::Kind::external);
}

Tensor Trace::input(const Shape& shape, Dtype dtype) {
  Tensor tensor = external(shape, dtype);
  if (!modes.muted && pass_ == 0) tape_.batch.push_back(tensor.storage->bytes);
  return tensor;
}

Tensor Trace::real_input(const Shape& shape) {
  const Dtype weights = workload().lora ? settings_.frozen : settings_.trainable;
  if (!is_mixed(workload().precision)) return input(shape, weights);
  const Tensor images = input(shape, Dtype::fp32);
  return settings_.autocast ? images : to(images, weights);
}

Tensor Trace::parameter(ParamId id) {
  if (id == no<ParamId>) return {};
  const ParameterSpec& spec = blueprint_.parameters[index(id)];
  const Parameter& parameter = spec.parameter;
  return {.storage = weights_,
          .shape = spec.shape,
          .strides = contiguous_strides(spec.shape),
          .dtype = parameter.adapter     ? settings_.adapters
                   : parameter.trainable ? settings_.trainable
                                         : settings_.frozen,
          .value = parameter.trainable ? autograd_->parameter_value(id) : no<ValueId>};
}

Tensor& Trace::cache(ModuleId module, int slot) { return caches_[{module, slot}]; }

void Trace::drop_caches() {
  while (!caches_.empty()) caches_.erase(caches_.begin());
  while (!weight_casts_.empty()) weight_casts_.erase(weight_casts_.begin());
}

Tensor Trace::receive(const Shape& shape, Dtype dtype, const char* name) {
  Tensor tensor = make(shape, dtype, name, Storage::Kind::external);
  describe(*tensor.storage.get());
  return tensor;
}

TensorId Trace::give_away(Tensor tensor) {
  if (tensor.storage->kind != Storage::Kind::recorded || tensor.bytes() != tensor.storage->bytes)
    tensor = clone(detach(tensor));
  tensor.storage->kind = Storage::Kind::external;
  return tensor.storage->id;
}

void Trace::rename(const Tensor& tensor, const char* name) {
  tensor.storage->name = name;
  if (tensor.storage->kind == Storage::Kind::recorded)
    tape_.tensors[index(tensor.storage->id)].name = name;
}

// ---------------------------------------------------------------------------------------- work

void Trace::launch(const char* name, Kernel kernel, Operands touched) {
  if (modes.muted) return;
  for (const Tensor* tensor : touched) {
    if (!*tensor) continue;
    read(*tensor);
    kernel.bytes += tensor->bytes();
  }
  kernel.dispatch = modes.dispatch;
  // Some operators count a launch for each expert by themselves.
  kernel.launches = std::max(kernel.launches, launch_count(modes.launches));
  emit(Action::kernel, tape_.kernels.size());
  tape_.kernels.push_back({kernel, name});
}

void Trace::launch(const char* name, KernelClass kind, Operands touched) {
  launch(name, {.kind = kind, .dtype = (*touched.begin())->dtype}, touched);
}

void Trace::transfer(TransferKind kind, Bytes bytes, Axis axis, bool overlapped) {
  if (modes.muted) return;
  emit(Action::transfer, tape_.transfers.size());
  tape_.transfers.push_back({{kind, bytes}, axis, overlapped});
  overlapping_ = overlapping_ || overlapped;
}

void Trace::join() {
  if (std::exchange(overlapping_, false)) events_->push_back({Action::join});
}

// --------------------------------------------------------------------------------------- calls

// A stage brackets the modules round its layers although it is muted when they start.
bool Trace::announce(Action action, ModuleId module) {
  if (!stage_.bracketed[index(module)]) return false;
  const ModuleId local = stage_.modules[index(module)];
  events_->push_back({action, static_cast<std::uint32_t>(local)});

  const ParamId borrowed = blueprint_.modules[index(module)].borrowed;
  if (action != Action::enter || borrowed == no<ParamId>) return true;
  const ParamId parameter = stage_.parameters[index(borrowed)];
  if (stage_.weights.parameters[index(parameter)].module != local)
    events_->push_back({Action::borrow, static_cast<std::uint32_t>(parameter)});
  return true;
}

void Trace::begin_call(ModuleId module) {
  const bool stopped_early = modes.muted && recomputing();
  call_ = append<CallId>(
      calls_, CallRecord{.module = module,
                         .parent = call_,
                         .depth = calls_[index(call_)].depth + 1,
                         .announced = !stopped_early && announce(Action::enter, module)});
}

void Trace::end_call() {
  const CallRecord& record = calls_[index(call_)];
  if (record.announced) announce(Action::exit, record.module);
  call_ = record.parent;
}

void Trace::move_to(CallId call) {
  const CallRecord& target = calls_[index(call)];
  while (call_ != call && calls_[index(call_)].depth >= target.depth) end_call();
  if (call_ == call) return;
  move_to(target.parent);
  announce(Action::enter, target.module);
  call_ = call;
}

CallId Trace::outermost_below(CallId outer, CallId call) const {
  while (calls_[index(call)].depth > calls_[index(outer)].depth + 1)
    call = calls_[index(call)].parent;
  return call;
}

std::vector<ModuleId> Trace::called_modules() const {
  std::vector<ModuleId> modules;
  for (std::size_t i = 1; i < calls_.size(); ++i) modules.push_back(calls_[i].module);
  return modules;
}

void Trace::begin_backward() {
  events_ = &tape_.backward;
  modes = {.dispatch =
               workload().kernels == Kernels::compiled ? Dispatch::compiled : Dispatch::autograd};
}

}  // namespace shardsim::model
