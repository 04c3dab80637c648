// DeepSpeed without sharded parameters: stages 0, 1 and 2. Source: DeepSpeed 0.19,
// runtime/zero/stage_1_and_2.py and runtime/fp16/fused_optimizer.py. In DeepSpeed a rank owns one
// run of the flat parameters; here it owns an even share of every bucket, which it offloads
// in the time that the bucket's busiest owner takes.
#include <algorithm>
#include <map>

#include "sim/frameworks/deepspeed/deepspeed.hpp"
#include "sim/frameworks/deepspeed/spec.hpp"
#include "sim/job/gradients.hpp"

namespace shardsim::frameworks {
namespace {

using namespace deepspeed;

constexpr Count stage0_bucket_elements = 500'000'000;  // engine.py, MEMORY_OPT_ALLREDUCE_SIZE

/// A parameter group: the dense weights, or the experts'.
struct Partition {
  MeshAxis axis;
  std::vector<ParamId> members;
  /// Those that the first rank's run of the flat weights touches. Some buffers hold them whole.
  std::vector<ParamId> owned_members;
  Count elements = 0, owned = 0, largest = 0;
  Count touched = 0;  ///< The elements of `owned_members`.
  BufferId flat{}, master = no<BufferId>;
  Slot reduced;  ///< This backward's share of the gradients (grads_in_partition).
  Slot sum;      ///< That of the step so far (averaged_gradients).
  std::optional<OptimizerStep> optimizer;
  // The open bucket.
  Count waiting = 0;
  std::vector<ParamId> in_bucket;
};

/// The order of the flat weights. _round_robin_reorder deals the tensors out to the ranks.
std::vector<ParamId> flat_order(const std::vector<ParamId>& members, int dealt_to) {
  std::vector<ParamId> order;
  for (std::size_t first = 0; first < std::min<std::size_t>(dealt_to, members.size()); ++first) {
    for (std::size_t i = first; i < members.size(); i += dealt_to) order.push_back(members[i]);
  }
  return order;
}

class Zero final : public FrameworkHooks {
 public:
  explicit Zero(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        out_(stage.emit.out),
        options_(stage.options),
        level_(stage.scenario.strategy.zero_stage),
        offload_(stage.scenario.strategy.offload.optimizer == Tier::cpu),
        weight_(stage.dtypes.kept.trainable),
        gradient_(level_ == 1 ? accumulation_dtype(stage) : weight_),
        // engine.py, _configure_zero_optimizer: a pipeline turns the overlap off.
        stream_(options_.overlap_comm && level_ > 0 && stage.scenario.strategy.pp == 1
                    ? Stream::reduce
                    : Stream::compute),
        capacity_(level_ == 0 ? stage0_bucket_elements : options_.reduce_bucket_size),
        contiguous_(level_ > 0 && options_.contiguous_gradients),
        gradients_(stage, gradient_),
        accumulating_(emit_.cell()),
        partition_of_(stage.parameters.size()),
        offsets_(stage.parameters.size()) {
    for (const bool expert : {false, true}) declare(expert);
    for (int i = 0; contiguous_ && i < (stream_ == Stream::reduce ? 2 : 1); ++i) {
      buckets_.push_back(emit_.slot(
          {capacity_ * size_of(gradient_), unscoped("reduce bucket"), Category::buffers}));
    }
  }

  void initialise() override {
    weights_ = load_whole_model(stage_);
    for (Partition& partition : partitions_) {
      flatten(partition);
      make_masters(partition);
    }
    out_.empty_cache();
  }

  void begin(const Pass& pass) override {
    if (pass.backward && !stage_.behaviours.zero_buckets_at_first_gradient) fill_buckets();
  }

  void gradient(ParamId parameter, BufferId tensor, const Pass& pass) override {
    gradients_.accumulate(parameter, tensor);
    fill_buckets();
    if (reduces_in_hooks(pass)) add_to_bucket(parameter, pass);
  }

  // reduce_gradients, independent_gradient_partition_epilogue
  void end(const Pass& pass) override {
    if (reduces_in_hooks(pass)) epilogue(pass);
  }

  void finish_gradients() override {
    const Pass last{true, true, true};
    if (reduces_in_hooks(last)) return;
    for (const ParamId id : stage_.trained) add_to_bucket(id, last);
    epilogue(last);
  }

  void step() override {
    for (Partition& partition : partitions_) {
      if (offload_) {
        out_.sync_device();
        step_on_host(stage_, *partition.optimizer, partition.owned);
        upload_weights(partition);
      } else {
        step_on_device(partition);
      }
    }
    for (const Partition& partition : partitions_) {
      if (level_ == 0) break;
      emit_.collective({TransferKind::all_gather, partition.elements * size_of(weight_)},
                       unscoped("gather weights"), partition.axis, Stream::compute);
    }
  }

  void save(StateDict& state_dict) override {
    for (const Partition& partition : partitions_) state_dict.add_resident(partition.flat);
    // clone_tensors_for_torch_save copies the frozen weights too, and a tied one for each name.
    for (const ParamId id : stage_.parameters) {
      if (weights_[index(id)] != no<BufferId>) state_dict.add_resident(weights_[index(id)]);
      if (!stage_.tied(id)) continue;
      state_dict.add_resident(
          out_.declare({stage_.dtypes.kept.bytes(stage_[id]), stage_.label(id, "")}));
    }
    if (!state_dict.settings().optimizer) return;
    for (const Partition& partition : partitions_) {
      std::vector<BufferId> tensors = partition.optimizer->state();
      if (partition.master != no<BufferId>) tensors.push_back(partition.master);
      for (const BufferId tensor : tensors) {
        level_ > 0 ? state_dict.add_private(tensor) : state_dict.add_resident(tensor);
      }
    }
  }

 private:
  void declare(bool expert) {
    Partition partition{stage_.mesh.data(expert)};
    for (const ParamId id : stage_.trained) {
      if (stage_[id].expert != expert) continue;
      partition.members.push_back(id);
      partition.largest = std::max(partition.largest, stage_[id].elements);
      partition_of_[index(id)] = partitions_.size();
    }
    if (partition.members.empty()) return;
    const int owners = level_ == 0 ? 1 : partition.axis.size;
    partition.owned = ceil_div(stage_.elements(partition.members), owners);
    partition.elements = partition.owned * owners;
    Count offset = 0;
    for (const ParamId id :
         flat_order(partition.members, options_.round_robin_gradients ? owners : 1)) {
      offsets_[index(id)] = std::exchange(offset, offset + stage_[id].elements);
      if (partition.touched >= partition.owned) continue;
      partition.owned_members.push_back(id);
      partition.touched += stage_[id].elements;
    }
    const auto share = [&](Dtype dtype) {
      return emit_.slot(
          {(level_ > 0 ? std::max(partition.touched, partition.owned) : partition.owned) *
               size_of(dtype),
           unscoped("gradient partition"), Category::gradients});
    };
    partition.reduced = share(weight_);
    partition.sum = share(accumulation_dtype(stage_));
    std::vector<OptimizedTensor> tensors{{partition.owned, 0, master_dtype(stage_)}};
    if (level_ == 0 && stage_.scenario.workload.optimizer_impl != OptimizerImpl::fused) {
      tensors.clear();  // FP16_UnfusedOptimizer keeps a master for each parameter.
      for (const ParamId id : partition.members) {
        tensors.push_back(
            {stage_[id].elements, stage_[id].rows, master_dtype(stage_), stage_.label(id, "")});
      }
    }
    partition.optimizer.emplace(stage_, std::move(tensors), offload_ ? Tier::cpu : Tier::none,
                                state_dtype(stage_));
    partitions_.push_back(std::move(partition));
  }

  /// Stage 1 allocates them too in the micro-batches that do not reduce, and keeps them.
  void fill_buckets() {
    for (const Slot bucket : buckets_) emit_.fill(bucket);
  }

  [[nodiscard]] bool accumulates_on_host() const {
    return stage_.scenario.workload.grad_accum > 1 &&
           (level_ == 2 || !stage_.behaviours.zero_offloads_every_sum);
  }
  /// Stage 2 reduces during every backward; stage 1 during the last, and only with
  /// overlap_comm.
  [[nodiscard]] bool reduces_in_hooks(const Pass& pass) const {
    return pass.backward && (level_ == 2 || (stream_ == Stream::reduce && pass.boundary));
  }

  void make_masters(Partition& partition) {
    const Bytes narrow = partition.owned * size_of(weight_);
    const Bytes wide = partition.owned * size_of(master_dtype(stage_));
    const bool clones = level_ > 0 && (stage_.behaviours.zero_clones_partition || !offload_);
    const BufferId clone =
        out_.alloc({clones ? narrow : 0, unscoped("cloned partition"), Category::parameters});
    if (!offload_) {
      if (level_ > 0 || weight_ != Dtype::fp32)
        partition.master = out_.alloc({wide, unscoped("master weights"), Category::optimizer});
      out_.free(clone);
      return;
    }
    out_.free(clone);
    const auto on_host = [&](Bytes bytes, const char* name, Category category) {
      return allocate_on_host(stage_, bytes, name, category);
    };
    partition.master = on_host(wide, "master weights", Category::optimizer);
    if (stage_.behaviours.zero_stages_weights) on_host(narrow, "weight staging", Category::buffers);
    const Bytes largest = partition.largest * size_of(weight_);
    on_host(largest, "gradient scratch", Category::buffers);
    out_.alloc({largest, unscoped("gradient scratch"), Category::buffers});
    on_host(wide, "master gradients", Category::gradients);
    if (!accumulates_on_host()) return;
    if (stage_.behaviours.zero_accumulates_in_partition) {
      on_host(narrow, "gradient accumulator", Category::gradients);
      return;
    }
    for (const ParamId id : partition.owned_members) {
      on_host(stage_[id].elements * size_of(weight_), "gradient accumulator", Category::gradients);
    }
  }

  /// On the GPU if this release can and a second copy fits there, and otherwise through the host.
  void flatten(Partition& partition) {
    const Bytes bytes = partition.elements * size_of(weight_);
    const Buffer flat{bytes, unscoped("flat weights"), Category::parameters};
    Bytes model = 0;
    for (const ParamId id : stage_.parameters) model += stage_.dtypes.kept.bytes(stage_[id]);
    // DeepSpeed asks for the free memory, of which the CUDA context and NCCL have taken some.
    const bool fits = model + bytes < stage_.platform.gpu_memory / 10 * 9;
    if (level_ == 0 || (fits && stage_.behaviours.zero_flattens_on_gpu)) {
      partition.flat = out_.alloc(flat);
      for (const ParamId id : partition.members) {
        out_.free(std::exchange(weights_[index(id)], no<BufferId>));
      }
      return;
    }
    const Buffer on_host{bytes, flat.label, flat.category, Space::pageable};
    const BufferId moved = out_.alloc(on_host);
    emit_.download(on_host.bytes, Space::pageable, flat.label, Stream::compute);
    for (const ParamId id : partition.members) {
      out_.free(std::exchange(weights_[index(id)], no<BufferId>));
    }
    out_.empty_cache();
    const BufferId joined = out_.alloc(on_host);
    out_.free(moved);
    partition.flat = out_.alloc(flat);
    emit_.upload(on_host.bytes, Space::pageable, flat.label, Stream::compute);
    out_.free(joined);
  }

  // reduce_independent_p_g_buckets_and_remove_grads
  void add_to_bucket(ParamId id, const Pass& pass) {
    Partition& partition = partitions_[partition_of_[index(id)]];
    const Count elements = stage_[id].elements;
    out_.host_ops(stage_.host_work.zero_gradient);
    if (partition.waiting + elements > capacity_) flush(partition, pass);
    partition.waiting += elements;
    partition.in_bucket.push_back(id);
    if (!contiguous_ || elements > capacity_) return;
    emit_.pointwise(2 * elements * size_of(gradient_), stage_.label(id, "copy to bucket"));
    emit_.drop(gradients_[id]);  // It becomes a view of the bucket.
  }

  // reduce_ipg_grads, average_tensor. By default the whole bucket is all-reduced, as a flat copy.
  void flush(Partition& partition, const Pass& pass) {
    if (partition.in_bucket.empty()) return;
    out_.wait(Stream::compute, stream_);
    out_.wait(stream_, Stream::compute);
    const Bytes own = partition.waiting * size_of(gradient_);
    const Bytes bytes = partition.waiting * size_of(stage_.reduce_dtype(partition.members.front()));
    if (partition.axis.size > 1) {
      const bool whole = level_ == 0 || options_.use_multi_rank_bucket_allreduce;
      const bool copies = whole || bytes != own;
      const BufferId copy = out_.alloc(
          {copies ? bytes : 0, unscoped("flattened bucket"), Category::buffers}, stream_);
      emit_.pointwise(2 * own + (copies ? 2 * (own + bytes) : 0), unscoped("scale gradients"),
                      stream_, 3);
      emit_.collective({whole ? TransferKind::all_reduce : TransferKind::reduce_scatter, bytes},
                       unscoped("reduce gradients"), partition.axis, stream_);
      out_.free(copy);
    }
    const Count owned = ceil_div(partition.waiting, partition.axis.size);
    if (offload_) {
      offload_bucket(partition, pass);
    } else if (level_ == 2 || contiguous_) {
      emit_.fill(partition.reduced, stream_);
      emit_.pointwise(2 * owned * size_of(weight_), unscoped("keep partition"), stream_,
                      ceil_div(std::ssize(partition.in_bucket), partition.axis.size));
    }
    for (const ParamId id : partition.in_bucket) {
      if (level_ < 2 || !emit_.live(gradients_[id])) continue;
      out_.record_stream(gradients_[id].buffer, stream_);
      emit_.drop(gradients_[id]);
    }
    partition.in_bucket.clear();
    partition.waiting = 0;
  }

  /// The most elements of the open bucket that one rank owns, over the mean.
  [[nodiscard]] float bucket_imbalance(const Partition& partition) const {
    std::map<Count, Count> by_owner;
    Count most = 0;
    for (const ParamId id : partition.in_bucket) {
      const Count begin = offsets_[index(id)], end = begin + stage_[id].elements;
      for (Count owner = begin / partition.owned; owner * partition.owned < end; ++owner) {
        const Count part =
            std::min(end, (owner + 1) * partition.owned) - std::max(begin, owner * partition.owned);
        most = std::max(most, by_owner[owner] += part);
      }
    }
    return static_cast<float>(static_cast<double>(most) * partition.axis.size /
                              static_cast<double>(partition.waiting));
  }

  // copy_grads_in_partition. Only the owners copy, and the others wait at the next reduction.
  void offload_bucket(const Partition& partition, const Pass& pass) {
    const Behaviours& behaviours = stage_.behaviours;
    Count largest = 0;
    for (const ParamId id : partition.in_bucket) largest = std::max(largest, stage_[id].elements);
    // Whichever rank owns the largest gradient widens its part for the norm. The overflow check
    // takes the whole gradient: an fp32 copy, its magnitudes and three tensors of flags.
    const Bytes for_norm = std::min(largest, partition.owned) * size_of(Dtype::fp64);
    const Bytes for_check =
        behaviours.zero_checks_overflow_in_fp32 ? largest * (2 * size_of(Dtype::fp32) + 3) : 0;
    const BufferId widened = out_.alloc({pass.boundary ? std::max(for_norm, for_check) : 0,
                                         unscoped("fp64 gradient"), Category::buffers},
                                        stream_);
    const auto share = [&](Count of_all) {
      return static_cast<Count>(__int128_t{partition.waiting} * of_all / partition.elements);
    };
    const bool is_first =
        level_ == 2 ? emit_[accumulating_] == 0 : behaviours.zero_counts_reducing_passes;
    const float imbalance = bucket_imbalance(partition);
    if (accumulates_on_host()) {
      offload_gradients(
          stage_,
          share(behaviours.zero_accumulates_in_partition ? partition.owned : partition.touched),
          {.upload_sum = !is_first,
           .download_sum = is_first || behaviours.zero_offloads_every_sum,
           .imbalance = imbalance},
          stream_);
    }
    offload_gradients(stage_, share(partition.owned),
                      {.to_masters = pass.boundary, .imbalance = imbalance}, stream_);
    out_.free(widened);
  }

  void epilogue(const Pass& pass) {
    for (Partition& partition : partitions_) flush(partition, pass);
    if (stream_ != Stream::compute) out_.sync_device();
    for (const Slot bucket : buckets_) emit_.drop(bucket);
    emit_[accumulating_] = !pass.boundary;
    if (offload_) gradients_.drop_all();
    if (offload_ || level_ == 0) return;
    for (const Partition& partition : partitions_) {
      // Stage 1 keeps the gradients that it owns and lets the others go.
      if (level_ == 1) gradients_.drop_all();
      const Bytes bytes = emit_.bytes(partition.sum);
      if (emit_.live(partition.reduced) && !emit_.live(partition.sum) &&
          bytes == emit_.bytes(partition.reduced)) {
        emit_.adopt(emit_.take(partition.reduced), partition.sum);
        continue;
      }
      emit_.fill(partition.sum);
      if (level_ == 2) emit_.pointwise(3 * bytes, unscoped("accumulate gradient"));
      emit_.drop(partition.reduced);
    }
  }

  void upload_weights(const Partition& partition) {
    const Label label = unscoped("upload weights");
    const Bytes narrow = partition.owned * size_of(weight_);
    if (!stage_.behaviours.zero_uploads_masters) {
      const bool is_staged = stage_.behaviours.zero_stages_weights;
      emit_.upload(narrow, is_staged ? host_space(stage_) : Space::pageable, label,
                   Stream::compute);
      return;
    }
    const Bytes wide = partition.owned * size_of(master_dtype(stage_));
    const BufferId masters = out_.alloc({wide, unscoped("uploaded masters"), Category::optimizer});
    emit_.upload(wide, host_space(stage_), label, Stream::compute);
    emit_.pointwise(wide + narrow, unscoped("copy to weights"));
    out_.free(masters);
  }

  /// Flatten the gradients, widen them, free the narrow ones, update, and copy back.
  void step_on_device(Partition& partition) {
    const Count owned = partition.owned;
    const Bytes wide = owned * size_of(master_dtype(stage_));
    if (level_ > 0) {
      gradient_norm(stage_, owned, std::min(owned, partition.largest),
                    ceil_div(std::ssize(partition.members), partition.axis.size));
    }
    const auto gradients = [](Bytes bytes) {
      return Buffer{bytes, unscoped("flat gradients"), Category::gradients};
    };
    BufferId flat = no<BufferId>;
    if (partition.master != no<BufferId>) {
      const Bytes bytes = level_ == 0 ? wide : owned * size_of(accumulation_dtype(stage_));
      // FP16_Optimizer.step widens every gradient, and then flattens the copies.
      std::vector<BufferId> widened;
      if (level_ == 0 && stage_.scenario.workload.optimizer_impl == OptimizerImpl::fused) {
        for (const ParamId id : partition.members) {
          widened.push_back(out_.alloc({stage_[id].elements * size_of(master_dtype(stage_)),
                                        stage_.label(id, "fp32 gradient"), Category::gradients}));
        }
        emit_.pointwise(wide + owned * size_of(weight_), unscoped("cast"));
      }
      flat = out_.alloc(gradients(bytes));
      for (const BufferId copy : widened) out_.free(copy);
      emit_.pointwise(2 * bytes, unscoped("flatten gradients"));
      if (bytes != wide) flat = emit_.convert(flat, gradients(wide));
      emit_.drop(partition.sum);
      for (const ParamId id : partition.members) emit_.drop(gradients_[id]);
    }
    emit_.pointwise(2 * wide, unscoped("unscale and clip"));
    partition.optimizer->run();
    if (flat == no<BufferId>) {
      for (const ParamId id : partition.members) emit_.drop(gradients_[id]);
      return;
    }
    out_.free(flat);
    emit_.pointwise(wide + owned * size_of(weight_), unscoped("copy to weights"));
  }

  PipelineStage& stage_;
  Emitter& emit_;
  program::Builder& out_;
  const Options& options_;
  int level_;
  bool offload_;
  Dtype weight_;
  Dtype gradient_;  ///< Stage 1 accumulates whole gradients, in `grad_accum` if it differs.
  Stream stream_;
  Count capacity_;
  bool contiguous_;
  Gradients gradients_;
  Cell accumulating_;  ///< An earlier micro-batch of this step has been reduced.
  std::vector<Partition> partitions_;
  std::vector<std::size_t> partition_of_;
  std::vector<Count> offsets_;  ///< Of each parameter in its partition's flat weights.
  std::vector<Slot> buckets_;
  std::vector<BufferId> weights_;
};

}  // namespace

std::unique_ptr<FrameworkHooks> wrap_zero(PipelineStage& stage) {
  return std::make_unique<Zero>(stage);
}

}  // namespace shardsim::frameworks
