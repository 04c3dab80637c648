// One run of a net's forward and backward code, which writes a Tape instead of computing.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "sim/model/autograd/blueprint.hpp"
#include "sim/model/autograd/tensor.hpp"

namespace shardsim::model {

class Autograd;
class LayerRunner;
struct ModelPart;

/// One call of a module's forward.
enum class CallId : std::uint32_t {};

class Trace {
 public:
  /// With `skip_repeats`, layers that `ModelPart::repeat` names are left for `expand_repeat`.
  Trace(const Blueprint& blueprint, const ModelPart& stage, const TraceSettings& settings,
        bool skip_repeats);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  // ------------------------------------------------------------------------- what forward asks

  [[nodiscard]] const Blueprint& blueprint() const { return blueprint_; }
  [[nodiscard]] const Workload& workload() const { return blueprint_.scenario.workload; }
  [[nodiscard]] const Strategy& strategy() const { return blueprint_.scenario.strategy; }
  [[nodiscard]] const Behaviours& behaviours() const { return blueprint_.scenario.behaviours; }
  [[nodiscard]] const TraceSettings& settings() const { return settings_; }
  [[nodiscard]] bool training() const { return settings_.mode == Mode::train; }
  [[nodiscard]] bool generating() const { return settings_.mode == Mode::generate; }
  /// Whether attention fills a KV cache. transformers turns it off under checkpointing.
  [[nodiscard]] bool caching() const {
    const bool asks_for_none =
        workload().objective != Objective::sft && workload().objective != Objective::distill;
    return generating() || (training() && behaviours().builds_cache_in_training && !asks_for_none &&
                            workload().checkpointing.kind == Checkpointing::Kind::none);
  }
  /// Whether `kernels` replaces transformers' chains of small operators.
  [[nodiscard]] bool fusing() const { return workload().kernels != Kernels::eager; }
  /// Sequence parallelism, which generation goes without.
  [[nodiscard]] bool splits_sequence() const {
    return strategy().sequence_parallel && strategy().tp > 1 && !generating() && !modes.in_tower;
  }
  /// Whether a checkpointed forward is being repeated.
  [[nodiscard]] bool recomputing() const;

  [[nodiscard]] Count batch() const { return settings_.micro_batch; }
  /// Of this pass on this rank: the sequence over `cp`, or 1 once generation is past the prompt.
  [[nodiscard]] Count tokens() const;
  /// The same for the decoder of an encoder-decoder, which generates from one start token.
  [[nodiscard]] Count target_tokens() const;
  /// Forward passes of this generation so far.
  [[nodiscard]] Count pass() const { return pass_; }

  /// Part of the batch, on the GPU beforehand: token ids or labels.
  Tensor input(const Shape& shape, Dtype dtype = Dtype::int64);
  /// Images, in the dtype in which the first layer gets them.
  Tensor real_input(const Shape& shape);
  /// `None` for `no<ParamId>`.
  Tensor parameter(ParamId id);
  /// Memory that is not the tape's: a registered buffer.
  Tensor external(const Shape& shape, Dtype dtype);
  /// Survives from one pass of a generation to the next; `None` at first. Slots 0 and 1 of the
  /// module that calls `attend` are its keys and values.
  Tensor& cache(ModuleId module, int slot);

  // ------------------------------------------------------------------------ what operators do

  /// torch.empty. `name` is static text.
  Tensor empty(const Shape& shape, Dtype dtype, const char* name);
  /// Scratch that a kernel takes from the allocator, unseen by Python.
  Tensor workspace(Bytes bytes, const char* name);
  /// Pinned host memory for a copy of `storage`, or device memory to bring one back into.
  StorageRef twin(const Storage& storage, bool on_host);
  /// Allocates a tensor from a muted stretch, such as a mask that every pipeline stage makes anew.
  void read(const Tensor& tensor) {
    if (tensor && tensor.storage->kind == Storage::Kind::deferred) allocate(*tensor.storage.get());
  }
  /// Adds the bytes of `touched` (inputs and outputs) to the kernel's, and sets its dispatch.
  void launch(const char* name, Kernel kernel, Operands touched);
  /// A kernel without FLOPs, in the dtype of its first operand.
  void launch(const char* name, KernelClass kind, Operands touched);
  void transfer(TransferKind kind, Bytes bytes, Axis axis, bool overlapped = false);
  /// Waits for the overlapped transfers, if there are any.
  void join();
  void host_sync() { emit(Action::host_sync); }
  /// Changes what reports call the storage.
  void rename(const Tensor& tensor, const char* name);

  /// What operators consult, and `Override` changes for a while.
  struct Modes {
    bool grad = false;
    std::optional<Dtype> autocast;
    Dispatch dispatch = Dispatch::python;
    /// A Python loop runs each operator, and its backward, this often, on a part of the rows each.
    Count launches = 1;
    bool muted = false;     ///< Shapes only: another stage's work, or past an early stop.
    bool offloads = true;   ///< Whether `offload.activations` applies.
    bool in_tower = false;  ///< Every tensor and context rank does all of the work.
  };
  Modes modes;
  /// What issues a fused operator's kernels: `Override d(modes.dispatch, fused_dispatch())`.
  [[nodiscard]] Dispatch fused_dispatch() const {
    return workload().kernels == Kernels::compiled ? Dispatch::compiled : Dispatch::extension;
  }
  /// Under sequence parallelism, whether the residual stream is split yet.
  bool sequence_split = false;
  /// Autocast's casts of trainable weights, kept until its region ends.
  std::map<ValueId, Tensor>& weight_casts() { return weight_casts_; }

  // -------------------------------------------------------------------------- the machinery

  [[nodiscard]] Autograd& autograd() { return *autograd_; }
  [[nodiscard]] LayerRunner& layers() { return *layers_; }
  [[nodiscard]] const ModelPart& stage() const { return stage_; }
  [[nodiscard]] Tape& tape() { return tape_; }
  [[nodiscard]] CallId call() const { return call_; }
  [[nodiscard]] ModuleId module() const { return calls_[index(call_)].module; }

  void emit(Action action, std::uint32_t subject = 0, TensorId tensor = no<TensorId>) {
    if (!modes.muted) events_->push_back({action, subject, tensor});
  }
  [[nodiscard]] std::size_t event_count() const { return events_->size(); }
  void begin_call(ModuleId module);
  void end_call();
  /// Closes and opens backward brackets until `call` is the innermost; `CallId{}` closes all.
  void move_to(CallId call);
  /// The child of `outer` that `call` is within; `outer` if they are the same.
  [[nodiscard]] CallId outermost_below(CallId outer, CallId call) const;
  void next_pass() { ++pass_; }
  /// Frees the caches and the weight casts, each in layer order, as `expand_repeat` expects.
  void drop_caches();
  void begin_backward();
  /// A tensor that the caller allocates and frees.
  Tensor receive(const Shape& shape, Dtype dtype, const char* name);
  /// The tape will not free the storage. A tensor that is only a part of one is copied first.
  TensorId give_away(Tensor tensor);
  /// The modules called so far, in order.
  [[nodiscard]] std::vector<ModuleId> called_modules() const;
  void release(Storage* storage) noexcept;

 private:
  struct CallRecord {
    ModuleId module{};
    CallId parent{};
    int depth = 0;
    bool announced = false;
  };

  [[nodiscard]] Count local_length(Count length) const;
  Tensor make(const Shape& shape, Dtype dtype, const char* name, Storage::Kind kind);
  StorageRef new_storage(Bytes bytes, const char* name, Storage::Kind kind);
  void describe(Storage& storage);
  void allocate(Storage& storage);
  bool announce(Action action, ModuleId module);

  const Blueprint& blueprint_;
  const ModelPart& stage_;
  TraceSettings settings_;
  Tape tape_;
  std::vector<Event>* events_ = &tape_.forward;
  std::deque<Storage> storages_;
  std::vector<Storage*> spare_;
  std::vector<CallRecord> calls_;
  CallId call_{};
  Count pass_ = 0;
  bool overlapping_ = false;
  // These hold tensors, so they go before the storages do.
  StorageRef weights_;
  std::map<ValueId, Tensor> weight_casts_;
  std::map<std::pair<ModuleId, int>, Tensor> caches_;
  std::unique_ptr<Autograd> autograd_;
  std::unique_ptr<LayerRunner> layers_;
};

/// Sets a variable until the end of the block: `Override off(trace.modes.autocast, {})`.
template <typename T>
class Override {
 public:
  Override(T& variable, std::type_identity_t<T> value)
      : variable_(variable), before_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

/// The first line of a module's forward: `const Call call(x.trace(), id_);`.
class Call {
 public:
  Call(Trace& trace, ModuleId module) : trace_(trace) { trace.begin_call(module); }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() { trace_.end_call(); }

 private:
  Trace& trace_;
};

/// It may run again during backward, so it captures tensors by value, as Python's closure does.
using LayerBody = std::function<Tensor(const Tensor&)>;

/// Calls a module made by `Scope::layer` (the `Call` is included), with the workload's
/// checkpointing and the strategy's pipeline cuts: `x = run_layer(id, x, [=, this](auto& x) {…})`.
Tensor run_layer(ModuleId layer, const Tensor& input, LayerBody body);

}  // namespace shardsim::model
