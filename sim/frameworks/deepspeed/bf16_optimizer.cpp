// DeepSpeed's optimizer for bf16 weights in stage 1 with fp32 accumulation, and in a stage 0
// pipeline. It shards its state and keeps every gradient twice on every rank. Source: DeepSpeed
// 0.19, runtime/bf16_optimizer.py.
#include "sim/frameworks/deepspeed/deepspeed.hpp"
#include "sim/frameworks/deepspeed/spec.hpp"
#include "sim/job/gradients.hpp"

namespace shardsim::frameworks {
namespace {

class Bf16Optimizer final : public FrameworkHooks {
 public:
  explicit Bf16Optimizer(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        sum_(stage.scenario.strategy.zero_stage == 1 || stage.behaviours.zero0_sums_in_fp32
                 ? wide
                 : narrow),
        gradients_(stage) {
    std::vector<OptimizedTensor> partitions;
    for (const bool expert : {false, true}) {
      FlatGroup group{stage.mesh.data(expert)};
      for (const ParamId id : stage.trained) {
        if (stage[id].expert == expert) group.elements += stage[id].elements;
      }
      if (group.elements == 0) continue;
      group.owned = ceil_div(group.elements, group.axis.size);
      groups_.push_back(group);
      partitions.push_back({group.owned, 0, Dtype::fp32});
    }
    optimizer_.emplace(stage, std::move(partitions), Tier::none, Dtype::fp32);
  }

  // _setup_for_real_optimizer
  void initialise() override {
    program::Builder& out = emit_.out;
    weights_ = deepspeed::load_whole_model(stage_);
    for (FlatGroup& group : groups_) {
      group.flat =
          out.alloc({group.elements * narrow, unscoped("flat weights"), Category::parameters});
    }
    for (const ParamId id : stage_.trained) {
      out.free(std::exchange(weights_[index(id)], no<BufferId>));
    }
    for (FlatGroup& group : groups_) {
      group.master =
          out.alloc({group.owned * wide, unscoped("master weights"), Category::optimizer});
      out.alloc({group.elements * sum_, unscoped("gradient sums"), Category::gradients});
    }
  }

  void begin(const Pass& pass) override {
    if (pass.backward && stage_.behaviours.bf16_optimizer_frees_gradients) gradients_.drop_all();
  }

  void gradient(ParamId parameter, BufferId tensor, const Pass& /*pass*/) override {
    gradients_.accumulate(parameter, tensor);
  }

  // update_hp_grads. The bf16 gradients stay.
  void end(const Pass& pass) override {
    if (!pass.backward) return;
    emit_.pointwise(stage_.elements(stage_.trained) * 2 * (narrow + sum_),
                    unscoped("accumulate gradient"), Stream::compute, std::ssize(stage_.trained));
  }

  // engine.py, allreduce_bucket: each group is one tensor, copied whole if it has to be cast.
  void finish_gradients() override {
    for (const FlatGroup& group : groups_) {
      const Bytes size = size_of(stage_.reduce_dtype(stage_.trained.front()));
      const Bytes copied = size == sum_ ? 0 : group.elements * size;
      const BufferId copy =
          emit_.out.alloc({copied, unscoped("cast gradients"), Category::buffers});
      emit_.pointwise(2 * (group.elements * sum_ + copied), unscoped("scale gradients"));
      emit_.collective({TransferKind::all_reduce, group.elements * size},
                       unscoped("reduce gradients"), group.axis, Stream::compute);
      emit_.out.free(copy);
    }
  }

  void step() override {
    emit_.pointwise(stage_.elements(stage_.trained) * 4 * sum_, unscoped("clip and zero gradients"),
                    Stream::compute, 2 * std::ssize(stage_.trained));
    emit_.out.sync(Stream::compute);
    Count owned = 0;
    for (const FlatGroup& group : groups_) owned += group.owned;
    const BufferId widened = emit_.out.alloc(
        {sum_ == wide ? 0 : owned * wide, unscoped("fp32 gradient"), Category::gradients});
    optimizer_->run();
    emit_.out.free(widened);
    for (const FlatGroup& group : groups_) {
      emit_.pointwise(group.owned * (narrow + wide), unscoped("copy to weights"));
      emit_.collective({TransferKind::all_gather, group.elements * narrow},
                       unscoped("gather weights"), group.axis, Stream::compute);
    }
    gradients_.drop_all();
  }

  void save(StateDict& state_dict) override {
    for (const FlatGroup& group : groups_) state_dict.add_resident(group.flat);
    for (const ParamId id : stage_.saved()) {
      if (weights_[index(id)] != no<BufferId>) state_dict.add_resident(weights_[index(id)]);
    }
    if (!state_dict.settings().optimizer) return;
    for (const FlatGroup& group : groups_) state_dict.add_private(group.master);
    for (const BufferId state : optimizer_->state()) state_dict.add_private(state);
  }

 private:
  static constexpr Bytes narrow = size_of(Dtype::bf16), wide = size_of(Dtype::fp32);

  /// The dense weights, or the experts'.
  struct FlatGroup {
    MeshAxis axis;
    Count elements = 0, owned = 0;
    BufferId flat{}, master{};
  };

  PipelineStage& stage_;
  Emitter& emit_;
  Bytes sum_;  ///< The size of an accumulated element.
  Gradients gradients_;
  std::vector<FlatGroup> groups_;
  std::optional<OptimizerStep> optimizer_;
  std::vector<BufferId> weights_;
};

}  // namespace

// engine.py, _do_optimizer_sanity_check
bool takes_bf16_optimizer(const PipelineStage& stage) {
  const Strategy& strategy = stage.scenario.strategy;
  if (!stage.training() || stage.dtypes.kept.trainable != Dtype::bf16) return false;
  if (strategy.zero_stage == 0)
    return strategy.pp > 1 || stage.behaviours.zero0_takes_bf16_optimizer;
  return strategy.zero_stage == 1 && strategy.offload.optimizer == Tier::none &&
         deepspeed::accumulation_dtype(stage) == Dtype::fp32;
}

std::unique_ptr<FrameworkHooks> wrap_bf16_optimizer(PipelineStage& stage) {
  return std::make_unique<Bf16Optimizer>(stage);
}

}  // namespace shardsim::frameworks
