// DeepSpeed stage 3: hooks on every module gather its parameters, and gradients are
// reduce-scattered from a bucket. Source: DeepSpeed 0.19, runtime/zero/stage3.py.
#include "sim/frameworks/deepspeed/spec.hpp"
#include "sim/frameworks/deepspeed/zero3_coordinator.hpp"
#include "sim/job/gradients.hpp"

namespace shardsim::frameworks {
namespace {

using namespace deepspeed;

constexpr int reduce_events_in_flight = 3;  // The host waits when more than two are pending.

class Zero3 final : public FrameworkHooks {
 public:
  explicit Zero3(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        out_(stage.emit.out),
        options_(stage.options),
        stream_(options_.overlap_comm ? Stream::reduce : Stream::compute),
        shards_(stage),
        coordinator_(stage, shards_),
        gradients_(stage),
        throttle_(emit_, one_by_one() ? 1 : reduce_events_in_flight),
        accumulating_(emit_.cell()) {
    if (!stage.training() || !options_.contiguous_gradients) return;
    for (int i = 0; i < (one_by_one() && options_.overlap_comm ? 2 : 1); ++i) {
      buckets_.push_back(
          emit_.slot({options_.reduce_bucket_size * size_of(stage.dtypes.kept.trainable),
                      unscoped("reduce bucket"), Category::buffers}));
    }
  }

  void initialise() override {
    shards_.initialise();
    if (!one_by_one()) fill_buckets();
  }

  void begin(const Pass& pass) override {
    if (pass.backward) fill_buckets();
  }

  // zero.GatheredParameters(model.parameters())
  bool unshard() override {
    const Label label = unscoped("gathered model");
    Bytes whole = 0, offloaded = 0;
    for (const ParamId id : stage_.parameters) {
      const int ranks = stage_.mesh.data(stage_[id].expert).size;
      if (shards_.tier(id) != Tier::none) offloaded += shards_.bytes(id);
      if (ranks == 1 && shards_.tier(id) == Tier::none) continue;
      whole += shards_.bytes(id) * ranks;
      unsharded_.push_back(out_.alloc(
          {shards_.bytes(id) * ranks, stage_.label(id, "gathered weight"), Category::gathered}));
    }
    emit_.upload(offloaded, host_space(stage_), label, Stream::compute);
    emit_.collective({TransferKind::all_gather, whole}, label, stage_.mesh.data(), Stream::compute);
    return true;
  }

  void shard_again(bool generated) override {
    if (generated) coordinator_.invalidate_trace();
    for (const BufferId weight : std::exchange(unsharded_, {})) out_.free(weight);
  }

  void enter(ModuleId module, Visit visit, const Pass& pass) override {
    if (module == root_module && visit == Visit::forward) {
      coordinator_.restart();
      if (stage_.behaviours.zero3_recounts_at_forward || !stage_.training())
        coordinator_.forget_gathered();
    }
    if (coordinator_.sees(module, visit)) coordinator_.enter(module, visit, pass);
  }

  void exit(ModuleId module, Visit visit, const Pass& /*pass*/) override {
    // The hook after a module's backward hangs on its inputs. Token ids have no gradient, so the
    // embedding stays gathered until the next forward or the update.
    const bool has_hook = visit != Visit::backward || !stage_.behaviours.zero3_keeps_embedding ||
                          module != stage_[stage_.parameters.front()].module ||
                          stage_.tape.stage_input != no<model::TensorId>;
    if (coordinator_.sees(module, visit)) coordinator_.exit(module, visit, has_hook);
    if (module == root_module && (visit == Visit::backward || !stage_.training())) {
      coordinator_.finish_trace();
    }
  }

  // reduce_independent_p_g_buckets_and_remove_grads
  void gradient(ParamId parameter, BufferId tensor, const Pass& pass) override {
    const Count elements = stage_[parameter].elements;
    out_.host_ops(stage_.host_work.zero_gradient);
    gradients_.accumulate(parameter, tensor);
    const bool other_group =
        !bucket_.empty() && stage_[bucket_.back()].expert != stage_[parameter].expert;
    if (other_group || waiting_ + elements > options_.reduce_bucket_size) flush(pass);
    out_.wait(stream_, Stream::compute);
    out_.record_stream(gradients_[parameter].buffer, stream_);
    if (options_.contiguous_gradients && elements <= options_.reduce_bucket_size) {
      out_.reads(gradients_[parameter].buffer, stream_);
      emit_.pointwise(2 * emit_.bytes(gradients_[parameter]),
                      stage_.label(parameter, "copy to bucket"), stream_);
      emit_.drop(gradients_[parameter]);
    }
    bucket_.push_back(parameter);
    waiting_ += elements;
  }

  // independent_gradient_partition_epilogue
  void end(const Pass& pass) override {
    // The next forward would drop these events. Without them, the state after each token is the
    // same.
    if (!pass.backward && !pass.saves) coordinator_.clear_throttle();
    if (!pass.backward) return;
    flush(pass);
    out_.sync(stream_);
    if (one_by_one()) {
      for (const Slot bucket : buckets_) emit_.drop(bucket);
    }
    throttle_.clear();
    coordinator_.restart();
    coordinator_.forget_gathered();
    emit_[accumulating_] = !pass.boundary;
  }

  void step() override {
    coordinator_.release_all();
    shards_.step();
    coordinator_.gather_persistent();
  }

  // _zero3_consolidated_16bit_state_dict gathers module by module. Without the option, and for a
  // sharded checkpoint, each rank writes its own shards.
  void save(StateDict& state_dict) override {
    if (state_dict.settings().sharded || !options_.stage3_gather_16bit_weights_on_model_save) {
      shards_.save_weights(state_dict);
    } else {
      for (const ParamId id : stage_.parameters) {
        const MeshAxis axis = stage_.mesh.data(stage_[id].expert);
        state_dict.gather(stage_.unsplit(id, shards_.bytes(id) * axis.size),
                          stage_.label(id, "gathered weight"), axis);
      }
    }
    if (state_dict.settings().optimizer) shards_.save_optimizer(state_dict);
  }

 private:
  [[nodiscard]] bool one_by_one() const { return stage_.behaviours.zero3_reduces_each_gradient; }

  void fill_buckets() {
    for (const Slot bucket : buckets_) emit_.fill(bucket);
  }

  /// reduce_scatter_coalesced. Gives the copy that it reduces from.
  BufferId reduce(const std::vector<ParamId>& ids) {
    const MeshAxis axis = stage_.mesh.data(stage_[ids.front()].expert);
    const Count elements = stage_.elements(ids);
    Bytes bytes = elements * size_of(stage_.reduce_dtype(ids.front()));
    // A single gradient is already in rank order.
    const Bytes copied = ids.size() > 1 ? bytes : 0;
    const BufferId ordered =
        out_.alloc({copied, unscoped("rank-ordered bucket"), Category::buffers}, stream_);
    emit_.pointwise(2 * (bytes + copied), unscoped("scale gradients"), stream_, 2);
    if (options_.zero_quantized_gradients &&
        stage_.platform.world_size > stage_.platform.gpus_per_node) {
      bytes = elements / 2;  // Four bits each.
    }
    emit_.collective({TransferKind::reduce_scatter, bytes}, unscoped("reduce gradients"), axis,
                     stream_);
    return ordered;
  }

  // __reduce_and_partition_ipg_grads
  void flush(const Pass& pass) {
    if (bucket_.empty()) return;
    throttle_.admit();
    out_.host_ops(stage_.host_work.zero_gradient * std::ssize(bucket_));
    BufferId ordered = no<BufferId>;
    if (one_by_one()) {
      for (const ParamId id : bucket_) out_.free(reduce({id}));
    } else {
      ordered = reduce(bucket_);
    }
    shards_.add_gradients(bucket_, emit_[accumulating_] == 0, pass.boundary, stream_);
    if (ordered != no<BufferId>) out_.free(ordered);
    for (const ParamId id : bucket_) emit_.drop(gradients_[id]);
    throttle_.push(out_.record(stream_));
    bucket_.clear();
    waiting_ = 0;
  }

  PipelineStage& stage_;
  Emitter& emit_;
  program::Builder& out_;
  const Options& options_;
  Stream stream_;
  Shards shards_;
  Coordinator coordinator_;
  Gradients gradients_;
  Throttle throttle_;
  Cell accumulating_;
  std::vector<Slot> buckets_;
  std::vector<BufferId> unsharded_;  ///< Within one step.
  // Within one backward.
  std::vector<ParamId> bucket_;
  Count waiting_ = 0;
};

}  // namespace

std::unique_ptr<FrameworkHooks> wrap_zero3(PipelineStage& stage) {
  return std::make_unique<Zero3>(stage);
}

}  // namespace shardsim::frameworks
