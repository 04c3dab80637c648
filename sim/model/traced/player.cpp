#include "sim/model/traced/player.hpp"

#include <algorithm>
#include <deque>
#include <memory>

#include "sim/model/nn/embedding.hpp"
#include "sim/model/traced/kernel_player.hpp"
#include "sim/model/traced/row_reader.hpp"
#include "sim/model/traced/variant.hpp"

namespace shardsim::model::traced {
namespace {

/// What every program of one forward shares.
struct Context {
  Trace* trace;
  const TracedWeights* weights;
  const Where* file;
  KernelPlayer kernels;
};

/// What goes into or comes out of a block. A value is a tensor that holds no memory.
struct Passed {
  Storages storages;
  std::vector<Tensor> values;
};

/// The variables of one run of one program.
class Frame {
 public:
  Frame(const Context& context, const Program& program, int first_module)
      : context_(context),
        trace_(*context.trace),
        program_(program),
        first_module_(first_module),
        nothing_(trace_.external({}, Dtype::fp32)),
        slots_{Storages(program.storages), std::vector(program.values, nothing_)} {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() {
    while (!calls_.empty()) calls_.pop_back();
  }

  void run() {
    for (const Step& step : program_.steps) {
      std::visit([this](const auto& which) { play(which); }, step);
      if (replaced_loss_) return;
    }
  }

  /// The model's program returns the loss and then the logits.
  Output output() {
    if (replaced_loss_) return *std::exchange(replaced_loss_, {});
    const Passed results = gather(program_.returned);
    if (results.values.empty() || results.storages.empty() || !results.storages[0].get())
      refuse_damaged(*context_.file, "the model returns no loss");
    Output output{with_value(tensor_over(results.storages[0], {}, Dtype::fp32), results.values[0])};
    if (results.storages.size() > 1 && results.storages[1].get()) {
      const Dtype dtype =
          trace_.settings().autocast.value_or(weight_dtype(trace_.workload(), trace_.settings()));
      const Count elements = results.storages[1]->bytes / size_of(dtype);
      if (elements > 0) output.logits = tensor_over(results.storages[1], {elements}, dtype);
    }
    return output;
  }

 private:
  // ---------------------------------------------------------------------------------- variables

  /// Weights, buffers and the batch have no slot, and are memory that the tape does not own.
  [[nodiscard]] const StorageRef& storage(int slot) const {
    return slot != absent && slots_.storages[slot].get() ? slots_.storages[slot] : nothing_.storage;
  }
  [[nodiscard]] const Tensor& value(int slot) const {
    return slot == absent ? nothing_ : slots_.values[slot];
  }
  [[nodiscard]] Tensor without_memory(Tensor x) const {
    x.storage = nothing_.storage;
    return x;
  }
  [[nodiscard]] Tensor tensor(int storage_slot, int value_slot) const {
    Tensor x = value(value_slot);
    x.storage = storage(storage_slot);
    return x;
  }

  /// `x`, whose gradient goes to `source` in the shape that it has there.
  static Tensor with_value(Tensor x, const Tensor& source) {
    Op op({&source});
    return op.finish(std::move(x), [](Backward& b) {
      Tensor gradient = tensor_over(b.grad().storage, b.shape(0), b.dtype(0));
      gradient.is_view = b.grad().is_view;
      b.give(0, std::move(gradient));
    });
  }

  [[nodiscard]] Passed gather(const Slots& from) const {
    Passed passed;
    for (const int slot : from.storages)
      passed.storages.push_back(slot == absent ? StorageRef() : slots_.storages[slot]);
    for (const int slot : from.values) passed.values.push_back(value(slot));
    return passed;
  }

  void scatter(const Passed& passed, const Slots& to) {
    for (std::size_t i = 0; i < std::min(passed.storages.size(), to.storages.size()); ++i)
      if (to.storages[i] != absent) slots_.storages[to.storages[i]] = passed.storages[i];
    for (std::size_t i = 0; i < std::min(passed.values.size(), to.values.size()); ++i)
      if (to.values[i] != absent) slots_.values[to.values[i]] = passed.values[i];
  }

  template <typename Item>
  const Item& at(const std::vector<Item>& items, int number) const {
    if (number < 0 || number >= std::ssize(items))
      refuse_damaged(*context_.file, "a step names a module or a parameter that is not listed");
    return items[number];
  }
  [[nodiscard]] const TracedModule& module(int offset) const {
    return at(context_.weights->modules, first_module_ + offset);
  }

  // -------------------------------------------------------------------------------------- steps

  void play(const Launch& step) { context_.kernels.launch(trace_, step, slots_.storages); }
  void play(const Free& step) { slots_.storages[step.storage] = {}; }
  void play(const Sync&) { trace_.host_sync(); }
  void play(const BatchInput& step) {
    trace_.input({context_.kernels.evaluate(*step.bytes)}, Dtype::int8);
  }

  void play(const Enter& step) {
    if (calls_.size() >= deepest_call) refuse_damaged(*context_.file, "modules nest too deeply");
    calls_.emplace_back(trace_, module(step.module).id);
  }
  void play(const Exit&) {
    if (calls_.empty()) refuse_damaged(*context_.file, "a module is left that was not entered");
    calls_.pop_back();
  }

  void play(const ReadParameter& step) {
    const ParamId id = at(context_.weights->parameters, module(0).first_parameter + step.parameter);
    slots_.values[step.value] = trace_.parameter(id);
  }

  void play(const CachedCast& step) {
    if (value(step.value).requires_grad() && !trace_.modes.muted)
      trace_.weight_casts()[value(step.value).value] = tensor(step.storage, absent);
  }

  void play(const Embedded& step) {
    slots_.values[step.value] =
        without_memory(enable_input_gradient(tensor(step.storage, step.value)));
  }

  void play(const AutogradNode& step) {
    inputs_.clear();
    for (const int slot : step.inputs) inputs_.push_back(&value(slot));
    Op op{std::span<const Tensor* const>(inputs_)};
    const auto has_gradient = [&](int input) { return inputs_[input]->requires_grad(); };
    for (std::size_t i = 0; i < step.saved.size(); ++i) {
      const Numbers& readers = step.backward->saved_for[i];
      op.save(tensor(step.saved[i], absent),
              readers.empty() || std::ranges::any_of(readers, has_gradient));
    }
    results_.clear();
    const KernelPlayer& kernels = context_.kernels;
    for (const AutogradNode::Result& result : step.results) {
      const Count elements = result.elements ? kernels.evaluate(*result.elements) : 1;
      results_.push_back(tensor_over(nothing_.storage, {std::max<Count>(elements, 1)},
                                     kernels.resolve(result.dtype)));
    }
    op.finish_all(results_, [kernels, program = step.backward](Backward& b) {
      kernels.run_backward(b, *program);
    });
    for (std::size_t i = 0; i < results_.size(); ++i)
      slots_.values[step.results[i].value] = std::move(results_[i]);
  }

  void play(const LinearCall& step) {
    const TracedModule& called = module(step.module);
    if (!called.linear)
      refuse_damaged(*context_.file, "a module that is no linear layer runs as one");
    const Override grad(trace_.modes.grad, trace_.modes.grad && step.grad);
    const Override autocast(trace_.modes.autocast,
                            step.autocast ? trace_.modes.autocast : std::nullopt);
    // These losses take the hidden states, and do away with what the model does to its logits.
    const bool replaces_loss =
        called.head && first_module_ == 0 &&
        (trace_.workload().loss != Loss::standard || trace_.behaviours().shifts_logits);
    const Count rows = std::max<Count>(context_.kernels.evaluate(*step.rows), 1);
    const Count samples = replaces_loss ? trace_.batch() : 1;
    const Shape shape{samples, ceil_div(rows, samples), called.in_features};
    const Tensor x =
        with_value(tensor_over(storage(step.storage), shape, context_.kernels.resolve(step.dtype)),
                   value(step.value));
    if (replaces_loss) {
      replaced_loss_ = (*called.head)(x);
      return;
    }
    if (called.head) trace_.modes.offloads = false;  // As `TaskHead` has it.
    const Tensor y = called.linear(x);
    slots_.storages[step.result_storage] = y.storage;
    slots_.values[step.result_value] = without_memory(y);
  }

  void play(const BlockCall& step) {
    if (!module(step.module).is_block)
      refuse_damaged(*context_.file, "a module that is no block runs as one");
    // The first argument is the one that a checkpoint saves, and may offload. Its body holds the
    // rest.
    Passed arguments = gather(step.arguments);
    const bool has_first = !arguments.storages.empty() && !arguments.values.empty();
    const Tensor first =
        has_first ? tensor(step.arguments.storages[0], step.arguments.values[0]) : nothing_;
    if (has_first) arguments.storages[0] = {};
    const auto results = std::make_shared<std::optional<Passed>>();
    run_layer(module(step.module).id, first,
              [context = context_, &step, arguments = std::move(arguments), has_first,
               results](const Tensor& x) {
                Frame frame(context, *step.program, step.module);
                const Slots& taken = step.program->taken;
                frame.scatter(arguments, taken);
                if (has_first) {
                  frame.slots_.storages[taken.storages[0]] = x.storage;
                  frame.slots_.values[taken.values[0]] = frame.without_memory(x);
                }
                frame.run();
                if (!context.trace->recomputing()) *results = frame.gather(step.program->returned);
                return frame.nothing_;
              });
    // A block that is copied, not played, passes on what the one before it made.
    if (!*results && last_block_ != nullptr) *results = gather(last_block_->results);
    scatter(std::exchange(*results, {}).value_or(Passed{}), step.results);
    last_block_ = &step;
  }

  static constexpr std::size_t deepest_call = 64;

  Context context_;
  Trace& trace_;
  const Program& program_;
  int first_module_;
  Tensor nothing_;
  Passed slots_;
  std::deque<Call> calls_;
  const BlockCall* last_block_ = nullptr;
  std::optional<Output> replaced_loss_;
  // Of the node that is being played; kept to spare the allocations.
  std::vector<const Tensor*> inputs_;
  std::vector<Tensor> results_;
};

}  // namespace

Output play(Trace& trace, const Program& program, const TracedWeights& weights, const Where& file) {
  const TraceSettings& settings = trace.settings();
  const Dtype low = settings.autocast.value_or(weight_dtype(trace.workload(), settings));
  const KernelPlayer kernels{.batch = trace.batch(),
                             .length = settings.seq_len,
                             .half = low == Dtype::fp16 ? low : Dtype::bf16};
  Frame frame({&trace, &weights, &file, kernels}, program, 0);
  frame.run();
  return frame.output();
}

}  // namespace shardsim::model::traced
