// Megatron-LM's data parallelism and mixed-precision optimizers. Source: Megatron Core 0.20,
// distributed/{distributed_data_parallel,param_and_grad_buffer}.py and optimizer/.
#include "sim/frameworks/megatron/megatron.hpp"

#include <algorithm>
#include <array>

#include "sim/job/gradients.hpp"
#include "sim/job/loader.hpp"
#include "sim/job/optimizer.hpp"

namespace shardsim::frameworks {
namespace {

/// A stretch of the gradient buffer, and of the parameter buffer beside it.
struct GradientBucket {
  MeshAxis axis;
  Count elements = 0;
  int members = 0;
  EventId gathered{};
};

class Megatron final : public FrameworkHooks {
 public:
  explicit Megatron(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        out_(stage.emit.out),
        distributed_(stage.scenario.strategy.zero_stage == 1),
        weight_(stage.dtypes.kept.trainable),
        gradient_(*stage.scenario.strategy.reduce_dtype),
        gradients_(stage),
        bucket_of_(stage.parameters.size(), -1),
        stale_(emit_.cell()),
        optimizer_(stage, owned_tensors()) {
    assign_buckets();
  }

  void initialise() override {
    weights_ = Loader(stage_).place_all();
    Count elements = 0;
    for (const GradientBucket& bucket : buckets_) elements += bucket.elements;
    // The distributed optimizer moves the weights into one buffer, so as to gather into it.
    if (distributed_ && elements > 0) {
      flat_ = out_.alloc(
          {elements * size_of(weight_), unscoped("parameter buffer"), Category::parameters});
    }
    out_.alloc({elements * size_of(gradient_), unscoped("gradient buffer"), Category::gradients});
    for (const ParamId id : stage_.trained) {
      if (distributed_) out_.free(std::exchange(weights_[index(id)], no<BufferId>));
    }
    if (weight_ == Dtype::fp32) return;
    for (const OptimizedTensor& tensor : owned_tensors()) {
      masters_.push_back(out_.alloc({tensor.elements * size_of(Dtype::fp32),
                                     {tensor.label.scope, "master weight"},
                                     Category::optimizer}));
    }
  }

  // align_param_gather: schedules.py, forward_backward_pipelining_with_interleaving
  void prefetch() override {
    if (emit_[stale_] != unrequested) return;
    ungathered_ = static_cast<int>(buckets_.size());
    gather_down_to(0);
    emit_[stale_] = requested;
  }

  void begin(const Pass& pass) override {
    pending_.clear();
    for (const GradientBucket& bucket : buckets_) pending_.push_back(bucket.members);
    // Buckets are in the order of backward, so forward gathers from the last.
    ungathered_ =
        !pass.backward && emit_[stale_] == unrequested ? static_cast<int>(buckets_.size()) : 0;
    awaited_.assign(buckets_.size(), false);
  }

  // overlap_param_gather: a module waits for its bucket, which starts the gather of the next.
  void enter(ModuleId module, Visit visit, const Pass& /*pass*/) override {
    if (visit != Visit::forward || emit_[stale_] == 0) return;
    for (const ParamId id : stage_.read_by(module)) {
      const int bucket = bucket_of_[index(id)];
      if (bucket < 0 || awaited_[bucket]) continue;
      awaited_[bucket] = true;
      gather_down_to(bucket);
      out_.wait(Stream::compute, buckets_[bucket].gathered);
      gather_down_to(std::max(bucket - 1, 0));
    }
  }

  void gradient(ParamId parameter, BufferId tensor, const Pass& pass) override {
    out_.host_ops(stage_.host_work.megatron_gradient);
    if (tensor != no<BufferId>) {
      gradients_.add_elsewhere(parameter, tensor, stage_[parameter].elements * size_of(gradient_));
    }
    const int bucket = bucket_of_[index(parameter)];
    if (pass.boundary && stage_.options.overlap_grad_reduce && --pending_[bucket] == 0) {
      out_.wait(Stream::reduce, Stream::compute);
      reduce(buckets_[bucket], Stream::reduce);
    }
  }

  void end(const Pass& pass) override {
    if (pass.backward) return;
    gather_down_to(0);
    emit_[stale_] = 0;
  }

  // finalize_model_grads
  void finish_gradients() override {
    if (stage_.options.overlap_grad_reduce) {
      out_.wait(Stream::compute, Stream::reduce);
    } else {
      for (const GradientBucket& bucket : buckets_) reduce(bucket, Stream::compute);
    }
    if (!stage_.scenario.strategy.sequence_parallel) return;
    // Each tensor-parallel rank saw other tokens in its norms.
    Count vectors = 0;
    for (const ParamId id : stage_.trained) {
      if (stage_[id].rows == stage_[id].elements) vectors += stage_[id].elements;
    }
    emit_.collective({TransferKind::all_reduce, vectors * size_of(gradient_)},
                     unscoped("norm gradients"), stage_.mesh.axis(model::Axis::tensor),
                     Stream::compute);
  }

  // MixedPrecisionOptimizer.step
  void step() override {
    const std::vector<OptimizedTensor> owned = owned_tensors();
    Count elements = 0;
    std::vector<BufferId> upcast;
    for (const OptimizedTensor& tensor : owned) {
      elements += tensor.elements;
      if (gradient_ == Dtype::fp32) continue;
      upcast.push_back(out_.alloc({tensor.elements * size_of(Dtype::fp32),
                                   {tensor.label.scope, "fp32 gradient"},
                                   Category::gradients}));
    }
    const Bytes fp32 = elements * size_of(Dtype::fp32);
    if (!upcast.empty()) {
      emit_.pointwise(fp32 + elements * size_of(gradient_), unscoped("cast"), Stream::compute,
                      std::ssize(owned));
    }
    if (weight_ == Dtype::fp16) emit_.pointwise(2 * fp32, unscoped("unscale"));
    emit_.pointwise(3 * fp32, unscoped("clip gradients"), Stream::compute, 2);
    emit_.collective({TransferKind::all_reduce, size_of(Dtype::fp32)}, unscoped("gradient norm"),
                     distributed_ ? stage_.mesh.data() : stage_.mesh.axis(model::Axis::tensor),
                     Stream::compute);
    out_.sync(Stream::compute);
    optimizer_.run();
    if (!masters_.empty()) {
      emit_.pointwise(fp32 + elements * size_of(weight_), unscoped("copy to weights"),
                      Stream::compute, std::ssize(owned));
    }
    for (const BufferId buffer : upcast) out_.free(buffer);
    for (const GradientBucket& bucket : buckets_) {
      if (distributed_ && !stage_.options.overlap_param_gather) gather(bucket, Stream::compute);
    }
    emit_.pointwise(stage_.elements(stage_.trained) * size_of(gradient_),
                    unscoped("zero gradients"));
    emit_[stale_] = distributed_ && stage_.options.overlap_param_gather ? unrequested : 0;
  }

  void save(StateDict& state_dict) override {
    if (flat_ != no<BufferId>) state_dict.add_resident(flat_);
    for (const ParamId id : stage_.saved()) {
      if (weights_[index(id)] != no<BufferId>) state_dict.add_resident(weights_[index(id)]);
    }
    if (!state_dict.settings().optimizer) return;
    for (const auto* tensors : {&std::as_const(masters_), &optimizer_.state()}) {
      for (const BufferId tensor : *tensors) {
        distributed_ ? state_dict.add_private(tensor) : state_dict.add_resident(tensor);
      }
    }
  }

 private:
  static constexpr std::int64_t unrequested = 1, requested = 2;

  /// What this rank's optimizer updates: an even share of the elements.
  [[nodiscard]] std::vector<OptimizedTensor> owned_tensors() const {
    std::vector<OptimizedTensor> tensors;
    // A rank owns one run of the buffer, so it has few tensors of full size, not many slivers.
    Count owed[2] = {};
    for (const ParamId id : stage_.trained) {
      const model::Parameter& parameter = stage_[id];
      const int ranks = distributed_ ? stage_.mesh.data(parameter.expert).size : 1;
      Count& debt = owed[parameter.expert];
      debt += parameter.elements;
      if (debt < parameter.elements * ranks && id != stage_.trained.back()) continue;
      tensors.push_back(
          {debt / ranks, ranks == 1 ? parameter.rows : 0, Dtype::fp32, stage_.label(id, "")});
      debt %= ranks;
    }
    for (const bool expert : {false, true}) {
      if (owed[expert] == 0) continue;
      tensors.push_back({ceil_div(owed[expert], stage_.mesh.data(expert).size)});
    }
    return tensors;
  }

  /// Without overlap there is one bucket; with it they hold max(4e7, 1e6 d) elements. Experts have
  /// their own. Megatron's modules are registered as they run, so buckets follow backward.
  void assign_buckets() {
    const Count cap = stage_.options.bucket_size.value_or(
        std::max<Count>(40'000'000, Count{1'000'000} * stage_.mesh.data().size));
    std::array<std::vector<ParamId>, 2> open;
    std::array<Count, 2> elements{};
    const auto close = [&](bool expert) {
      if (open[expert].empty()) return;
      for (const ParamId id : open[expert]) {
        bucket_of_[index(id)] = static_cast<int>(buckets_.size());
      }
      buckets_.push_back({stage_.mesh.data(expert), std::exchange(elements[expert], 0),
                          static_cast<int>(open[expert].size()), out_.event()});
      open[expert].clear();
    };
    for (const ParamId id : stage_.gradient_order) {
      const bool expert = stage_[id].expert;
      open[expert].push_back(id);
      elements[expert] += stage_[id].elements;
      if (stage_.options.overlap_grad_reduce && elements[expert] >= cap) close(expert);
    }
    close(true);
    close(false);
  }

  void reduce(const GradientBucket& bucket, Stream stream) {
    if (bucket.axis.size == 1) return;
    const Bytes bytes = bucket.elements * size_of(gradient_);
    emit_.pointwise(2 * bytes, unscoped("scale gradients"), stream);
    emit_.collective(
        {distributed_ ? TransferKind::reduce_scatter : TransferKind::all_reduce, bytes},
        unscoped("reduce gradients"), bucket.axis, stream);
  }

  void gather(const GradientBucket& bucket, Stream stream) {
    emit_.collective({TransferKind::all_gather, bucket.elements * size_of(weight_)},
                     unscoped("gather weights"), bucket.axis, stream);
  }

  void gather_down_to(int bucket) {
    while (ungathered_ > bucket) {
      const GradientBucket& next = buckets_[--ungathered_];
      out_.wait(Stream::gather, Stream::compute);
      gather(next, Stream::gather);
      out_.record(next.gathered, Stream::gather);
    }
  }

  PipelineStage& stage_;
  Emitter& emit_;
  program::Builder& out_;
  bool distributed_;
  Dtype weight_, gradient_;
  Gradients gradients_;
  std::vector<GradientBucket> buckets_;
  std::vector<int> bucket_of_;
  Cell stale_;  ///< 0, or the state of the gather that the last update needs.
  OptimizerStep optimizer_;
  BufferId flat_ = no<BufferId>;
  std::vector<BufferId> weights_, masters_;
  // Within one pass.
  std::vector<int> pending_;
  std::vector<bool> awaited_;
  int ungathered_ = 0;
};

}  // namespace

std::unique_ptr<FrameworkHooks> wrap_megatron(PipelineStage& stage) {
  return std::make_unique<Megatron>(stage);
}

}  // namespace shardsim::frameworks
