// FullyShardedDataParallel. Source: torch/distributed/fsdp in PyTorch 2.13; the functions named
// below are in _runtime_utils.py, _flat_param.py, _init_utils.py and _state_dict_utils.py.
#include "sim/frameworks/fsdp1/fsdp1.hpp"

#include "sim/frameworks/fsdp/units.hpp"
#include "sim/job/gradients.hpp"
#include "sim/job/loader.hpp"
#include "sim/job/optimizer.hpp"

namespace shardsim::frameworks {
namespace {

constexpr int free_events_in_flight = 2;  // _limiter_utils.py
constexpr Bytes member_alignment = 16;    // Under use_orig_params.

/// FlatParamHandle
struct Handle {
  Count elements = 0;  ///< Without padding.
  Dtype kept{}, compute{}, reduce{};
  BufferId shard{};
  Slot whole;
  Slot uploaded;        ///< An offloaded shard, while the original parameters are views of it.
  Slot whole_gradient;  ///< The flat gradient; it outlives the hook under no_sync.
  Slot gradient;
  Cell zeroed{};  ///< The gradient is stale, and waits to be freed.
  EventId freed{};
};

/// A flat parameter has one dtype, and one requires_grad unless it keeps the original parameters.
bool adapters_apart(const PipelineStage& stage) {
  const WeightDtypes& kept = stage.dtypes.kept;
  return stage.behaviours.wraps_adapters_apart || !stage.options.use_orig_params ||
         kept.adapters != kept.frozen || stage.scenario.workload.quantize != Quantize::none;
}

class Fsdp1 final : public FrameworkHooks {
 public:
  explicit Fsdp1(PipelineStage& stage)
      : stage_(stage),
        emit_(stage.emit),
        out_(stage.emit.out),
        options_(stage.options),
        shard_(stage.mesh.shard(false)),
        replicate_(stage.mesh.replicate(false)),
        offload_(stage.scenario.strategy.offload.params == Tier::cpu),
        units_(stage, adapters_apart(stage)),
        gradients_(stage),
        limiter_(emit_, free_events_in_flight) {
    const Sharding sharding = stage.scenario.strategy.sharding;
    reshards_ = shard_.size > 1 && (sharding == Sharding::full || sharding == Sharding::hybrid);
    std::vector<OptimizedTensor> shards;
    for (const Unit& unit : units_.all()) {
      const Handle& handle = handles_.emplace_back(declare(unit));
      if (unit.trained.empty()) continue;
      shards.push_back({ceil_div(stage.elements(unit.trained), shard_.size), 0, handle.kept,
                        stage.label(unit.module, "")});
    }
    optimizer_.emplace(stage, std::move(shards), offload_ ? Tier::cpu : Tier::none);
  }

  // _init_param_handle_from_module: materialise or move, broadcast, flatten, shard, offload.
  void initialise() override {
    Loader loader(stage_);
    // accelerate upcasts trainable shards after wrapping; a wider model is cast before it.
    const bool upcasts =
        size_of(stage_.dtypes.loaded.trainable) < size_of(stage_.dtypes.kept.trainable);
    const WeightDtypes& dtypes = upcasts ? stage_.dtypes.loaded : stage_.dtypes.kept;
    for (int unit = 0; unit < std::ssize(handles_); ++unit) {
      std::vector<BufferId> members;
      Bytes bytes = 0;
      for (const ParamId id : unit_at(unit).parameters) {
        members.push_back(loader.place(id, dtypes));
        bytes += dtypes.bytes(stage_[id]);
      }
      if (options_.sync_module_states || stage_.scenario.strategy.init == Init::rank0) {
        broadcast_coalesced(stage_, members);
      }
      const BufferId flat =
          out_.alloc({bytes, label(unit, "flat parameter"), Category::parameters});
      const BufferId shard = handles_[unit].shard;
      const bool is_its_own_shard = !offload_ && bytes == emit_.buffer(shard).bytes;
      const BufferId cut = out_.alloc({shard_.size > 1 ? bytes / shard_.size : 0,
                                       label(unit, "weight shard"), Category::parameters});
      for (const BufferId member : members) out_.free(member);
      if (is_its_own_shard) {
        out_.free(cut);
        out_.move(flat, shard);
        continue;
      }
      if (views_keep_weights(unit)) {
        emit_.adopt(flat, handles_[unit].whole);
      } else {
        out_.free(flat);
      }
      if (!offload_ && emit_.buffer(cut).bytes == emit_.buffer(shard).bytes) {
        out_.move(cut, shard);
        continue;
      }
      if (!offload_) {
        out_.alloc(shard);
      } else {
        Buffer pageable = emit_.buffer(shard);
        pageable.space = Space::pageable;
        unpinned_.push_back(out_.alloc(pageable));
        emit_.download(bytes / shard_.size, Space::pageable, label(unit, "offload weights"),
                       Stream::compute);
      }
      out_.free(cut);
    }
  }

  // init_flat_param_attributes makes each buffer and frees its storage at once.
  void lazy_initialise() override {
    for (auto unit = static_cast<int>(handles_.size()); unit-- > 0;) {  // The root comes first.
      const Handle& handle = handles_[unit];
      if (offload_) {  // Even a frozen unit, or one that only runs inference, gets a gradient.
        out_.alloc(handle.shard);
        Buffer gradient{emit_.bytes(handle.gradient), label(unit, "gradient shard"),
                        Category::gradients, Space::pageable};
        const BufferId zeros = out_.alloc(gradient);
        gradient.space = Space::pinned;
        out_.alloc(gradient);
        out_.free(zeros);
      }
      if (shard_.size == 1) continue;
      for (const Dtype dtype : {handle.compute, handle.kept}) {
        out_.free(out_.alloc({padded(handle) * size_of(dtype), label(unit, "gathered weights"),
                              Category::gathered}));
      }
    }
    for (const BufferId shard : unpinned_) out_.free(shard);
  }

  void begin(const Pass& /*pass*/) override {
    in_backward_.assign(handles_.size(), false);
    ready_.assign(handles_.size(), false);
  }

  void enter(ModuleId module, Visit visit, const Pass& /*pass*/) override {
    if (module == root_module && visit == Visit::forward) {  // _wait_for_computation_stream
      out_.wait(Stream::stage, Stream::compute);
      out_.wait(Stream::gather, Stream::compute);
    }
    for (const int unit : units_.of(module)) {
      // _pre_forward does nothing in a unit whose backward has begun.
      if (visit == Visit::recompute && in_backward_[unit]) continue;
      in_backward_[unit] = visit == Visit::backward;
      unshard(unit);
      out_.wait(Stream::compute, Stream::gather);
      if (emit_.live(handles_[unit].whole))
        out_.reads(handles_[unit].whole.buffer, Stream::compute);
      if (visit == Visit::forward && options_.forward_prefetch) {
        unshard(units_.next_in_forward(unit));
      }
      if (visit == Visit::backward && options_.backward_prefetch == BackwardPrefetch::pre) {
        prefetch_after(unit);
      }
    }
  }

  void exit(ModuleId module, Visit visit, const Pass& pass) override {
    for (const int unit : units_.of(module)) {
      if (visit == Visit::backward) {
        finish_backward(unit, pass);
      } else if (!in_backward_[unit]) {
        if (reshards_) emit_.drop(handles_[unit].uploaded);
        if (reshards_ && module != root_module) reshard(unit);
        ready_[unit] = false;
      } else if (gathers_again_after_recompute(module)) {
        reshard(unit);
        unshard(unit);
        out_.wait(Stream::compute, Stream::gather);
      }
    }
  }

  void gradient(ParamId parameter, BufferId tensor, const Pass& /*pass*/) override {
    gradients_.accumulate(parameter, tensor);
  }

  // _post_backward_final_callback
  void end(const Pass& pass) override {
    if (!pass.backward) return;
    run_late_backward(pass);
    out_.wait(Stream::compute, Stream::gather);
    for (int unit = 0; unit < std::ssize(handles_); ++unit) {
      emit_.drop(handles_[unit].uploaded);
      if (frees_in_backward(pass)) reshard(unit);
    }
    if (!pass.reduces) return;
    out_.wait(Stream::compute, Stream::reduce);
    out_.wait(Stream::compute, Stream::replicate);
    if (!offload_) return;
    out_.sync(Stream::compute);
    // prepare_gradient_for_optim. Until here, every gradient shard is on the GPU as well.
    for (const Handle& handle : handles_) emit_.drop(handle.gradient);
  }

  bool unshard() override { return false; }

  void step() override {
    optimizer_->clip(shard_);
    optimizer_->run();
    for (const Handle& handle : handles_) {
      if (stage_.behaviours.zero_grad_keeps_memory) continue;
      // zero_grad drops only the original parameters' views. The flat gradient goes when
      // _writeback_orig_params notices that.
      if (options_.use_orig_params) {
        emit_[handle.zeroed] = 1;
      } else {
        emit_.drop(handle.gradient);
      }
    }
    limiter_.clear();
  }

  void save(StateDict& state_dict) override {
    if (state_dict.settings().sharded) {
      for (const Handle& handle : handles_) state_dict.add_private(handle.shard);
    } else {
      save_full(state_dict);
    }
    if (!state_dict.settings().optimizer) return;
    // _communicate_optim_state gathers all of a unit's states before it copies any.
    const std::vector<BufferId>& states = optimizer_->state();
    std::vector<BufferId> gathered;
    for (std::size_t i = 0; i < states.size(); ++i) {
      const Buffer shard = emit_.buffer(states[i]);
      if (state_dict.settings().sharded) {
        state_dict.add_private(states[i]);
        continue;
      }
      const Bytes bytes = shard.bytes * shard_.size;
      gathered.push_back(out_.alloc({bytes, shard.label, Category::gathered}));
      emit_.collective({TransferKind::all_gather, bytes}, shard.label, shard_, Stream::compute);
      state_dict.add_gathered(bytes, shard.label);
      if (i + 1 < states.size() && optimizer_->owner(i + 1) == optimizer_->owner(i)) continue;
      for (const BufferId whole : std::exchange(gathered, {})) out_.free(whole);
    }
  }

 private:
  Handle declare(const Unit& unit) {
    const ParamId typical = unit.trained.empty() ? unit.parameters.front() : unit.trained.front();
    Handle handle{0, stage_.dtypes.kept.of(stage_[typical]),
                  stage_.dtypes.compute.of(stage_[typical]), stage_.reduce_dtype(typical)};
    for (const ParamId id : unit.parameters) {
      const model::Parameter& parameter = stage_[id];
      // Packed weights pose as floats (bnb_4bit_quant_storage), which must never be cast.
      if (parameter.quantized_bytes > 0) handle.kept = handle.compute;
    }
    for (const ParamId id : unit.parameters) {
      const Bytes size = size_of(handle.compute);
      if (options_.use_orig_params)
        handle.elements = round_up(handle.elements, member_alignment / size);
      const Bytes packed = stage_[id].quantized_bytes;
      handle.elements += packed > 0 ? ceil_div(packed, size) : stage_[id].elements;
    }
    const auto buffer = [&](Count elements, Dtype dtype, const char* name, Category category) {
      return Buffer{elements * size_of(dtype), stage_.label(unit.module, name), category};
    };
    const Count share = padded(handle) / shard_.size;
    Buffer shard = buffer(share, handle.kept, "weight shard", Category::parameters);
    if (offload_) shard.space = Space::pinned;
    handle.shard = out_.declare(shard);
    handle.whole =
        emit_.slot(buffer(padded(handle), handle.compute, "gathered weights", Category::gathered));
    handle.uploaded = emit_.slot(buffer(share, handle.kept, "staged shard", Category::gathered));
    handle.whole_gradient =
        emit_.slot(buffer(handle.elements, handle.compute, "flat gradient", Category::gradients));
    handle.gradient = emit_.slot(buffer(share, handle.kept, "gradient shard", Category::gradients));
    handle.zeroed = emit_.cell();
    handle.freed = out_.event();
    return handle;
  }

  [[nodiscard]] const Unit& unit_at(int unit) const { return units_.all()[unit]; }
  [[nodiscard]] Label label(int unit, const char* name) const {
    return stage_.label(unit_at(unit).module, name);
  }
  [[nodiscard]] Count padded(const Handle& handle) const {
    return round_up(handle.elements, shard_.size);
  }
  /// _should_free_in_backward
  [[nodiscard]] bool frees_in_backward(const Pass& pass) const {
    return pass.reduces || reshards_ || shard_.size == 1;
  }
  /// Without sharding nothing frees the storage of an uploaded unit, so the module's views of it
  /// keep it on the GPU until the next upload replaces them.
  [[nodiscard]] bool views_keep_weights(int unit) const {
    return offload_ && shard_.size == 1 && handles_[unit].kept == handles_[unit].compute;
  }

  /// A reentrant checkpoint round the wrapper repeats FSDP's whole forward, resharding included.
  /// Bare loops usually checkpoint inside it instead, with apply_activation_checkpointing.
  [[nodiscard]] bool gathers_again_after_recompute(ModuleId module) const {
    const Behaviours& behaviours = stage_.behaviours;
    return reshards_ && stage_.weights.modules[index(module)].layer &&
           behaviours.checkpoints_round_units && behaviours.reentrant_checkpointing &&
           behaviours.loop_chooses_checkpointing;
  }

  void run_hook(int unit) {
    out_.host_ops(stage_.host_work.fsdp1_hook +
                  stage_.host_work.fsdp1_parameter * std::ssize(unit_at(unit).parameters));
  }

  // _unshard. Without sharding, the uploaded or cast shard is itself the whole parameter.
  void unshard(int unit) {
    if (unit < 0 || ready_[unit]) return;
    ready_[unit] = true;
    const Handle& handle = handles_[unit];
    if (std::exchange(emit_[handle.zeroed], 0) != 0) emit_.drop(handle.gradient);
    // With offload, pre_unshard uploads the shard even if the unit is still gathered.
    const bool is_gathered = emit_.live(handle.whole);
    if (is_gathered && !offload_) return;
    const bool casts = handle.kept != handle.compute;
    if (shard_.size == 1 && !casts && !offload_) return;
    run_hook(unit);
    const Bytes kept = emit_.buffer(handle.shard).bytes;
    const Bytes bytes = emit_.bytes(handle.whole);
    const auto staged = [&](Bytes size) {
      return Buffer{size, label(unit, "staged shard"), Category::gathered};
    };
    BufferId input = no<BufferId>;
    if (offload_) {
      input = out_.alloc(staged(kept), Stream::stage);
      emit_.upload(kept, Space::pinned, label(unit, "upload weights"), Stream::stage);
    }
    if (casts) {
      const BufferId uploaded =
          std::exchange(input, out_.alloc(staged(bytes / shard_.size), Stream::stage));
      emit_.pointwise(kept + bytes / shard_.size, label(unit, "cast"), Stream::stage);
      if (offload_) out_.free(uploaded);
    }
    const auto release_input = [&] {
      emit_.drop(handle.uploaded);
      if (options_.use_orig_params && !casts) {
        emit_.adopt(input, handle.uploaded);
      } else {
        out_.free(input);
      }
    };
    if (is_gathered && shard_.size > 1) return release_input();
    out_.wait(Stream::gather, Stream::stage);
    if (options_.limit_all_gathers) limiter_.admit();
    if (shard_.size == 1) {
      if (is_gathered) out_.record_stream(handle.whole.buffer, Stream::compute);
      emit_.drop(handle.whole);
      emit_.adopt(input, handle.whole);
      return;
    }
    emit_.fill(handle.whole, Stream::gather);
    out_.writes(handle.whole.buffer, Stream::gather);
    emit_.collective({TransferKind::all_gather, bytes}, label(unit, "gather weights"), shard_,
                     Stream::gather);
    if (input == no<BufferId>) return;
    out_.record_stream(input, Stream::gather);
    release_input();
  }

  /// _get_handle_to_prefetch passes over a unit whose backward has begun.
  void prefetch_after(int unit) {
    const int next = units_.next_in_backward(unit);
    if (next >= 0 && !in_backward_[next]) unshard(next);
  }

  // _reshard, _free_unsharded_flat_param
  void reshard(int unit) {
    const Handle& handle = handles_[unit];
    ready_[unit] = false;
    if (!emit_.live(handle.whole) || views_keep_weights(unit)) return;
    run_hook(unit);
    out_.record_stream(handle.whole.buffer, Stream::compute);
    emit_.drop(handle.whole);
    if (!options_.limit_all_gathers) return;
    out_.record(handle.freed, Stream::compute);
    limiter_.push(handle.freed);
  }

  /// Autograd runs nodes in the reverse order of their making. A prefetched layer's views of its
  /// flat parameter were made before the previous layer ran, so its gradient comes a layer late.
  void finish_backward(int unit, const Pass& pass) {
    const bool is_layer = stage_.weights.modules[index(unit_at(unit).module)].layer;
    if (is_layer || unit_at(unit).module == root_module) run_late_backward(pass);
    // A reentrant checkpoint runs a backward of its own, which reaches the flat parameter at once.
    const bool is_reentrant =
        stage_.behaviours.reentrant_checkpointing &&
        stage_.scenario.workload.checkpointing.kind != Checkpointing::Kind::none;
    if (options_.forward_prefetch && is_layer && !is_reentrant && !unit_at(unit).trained.empty()) {
      late_ = unit;
    } else {
      post_backward(unit, pass);
    }
  }

  void run_late_backward(const Pass& pass) {
    if (const int unit = std::exchange(late_, -1); unit >= 0) post_backward(unit, pass);
  }

  // _post_backward_hook
  void post_backward(int unit, const Pass& pass) {
    const bool trains = !unit_at(unit).trained.empty();
    if (trains) flatten_gradients(unit);
    emit_.drop(handles_[unit].uploaded);
    if (frees_in_backward(pass)) reshard(unit);
    if (options_.backward_prefetch == BackwardPrefetch::post) {
      prefetch_after(unit);
    }
    if (trains && pass.reduces) reduce(unit);
  }

  /// The members are views from one split, whose backward concatenates their gradients.
  void flatten_gradients(int unit) {
    const Slot sum = handles_[unit].whole_gradient;
    const Bytes bytes = emit_.bytes(sum);
    // Frozen members, which use_orig_params allows, get gradients of zeros.
    const Count frozen =
        stage_.elements(unit_at(unit).parameters) - stage_.elements(unit_at(unit).trained);
    const BufferId zeros = out_.alloc({frozen * size_of(handles_[unit].compute),
                                       label(unit, "zero gradient"), Category::gradients});
    const BufferId flat = out_.alloc(emit_.buffer(sum.buffer));
    out_.free(zeros);
    emit_.pointwise(2 * bytes, label(unit, "flatten gradients"));
    for (const ParamId id : unit_at(unit).trained) emit_.drop(gradients_[id]);
    if (emit_.live(sum)) {
      emit_.pointwise(3 * bytes, label(unit, "accumulate gradient"));
      out_.free(flat);
    } else {
      emit_.adopt(flat, sum);
    }
  }

  // _reduce_grad, _reduce_grad_no_shard, _offload_grad
  void reduce(int unit) {
    const Handle& handle = handles_[unit];
    run_hook(unit);
    Stream stream = Stream::reduce;
    out_.wait(stream, Stream::compute);
    const BufferId fresh = emit_.take(handle.whole_gradient);
    out_.record_stream(fresh, stream);
    out_.reads(fresh, stream);

    // The hook holds the fresh gradient to its end, and each copy only until the next.
    BufferId current = fresh;
    const auto replace = [&](Count elements, Dtype dtype, const char* name) {
      const BufferId next =
          out_.alloc({elements * size_of(dtype), label(unit, name), Category::gradients}, stream);
      if (const BufferId old = std::exchange(current, next); old != fresh) out_.free(old);
    };
    const auto copy = [&](Count elements, Dtype dtype, const char* name) {
      emit_.pointwise(emit_.buffer(current).bytes + elements * size_of(dtype), label(unit, name),
                      stream);
      replace(elements, dtype, name);
    };
    if (handle.reduce != handle.compute) copy(handle.elements, handle.reduce, "cast gradient");
    if (padded(handle) != handle.elements) copy(padded(handle), handle.reduce, "padded gradient");
    const Count share = padded(handle) / shard_.size;
    const Bytes bytes = padded(handle) * size_of(handle.reduce);
    emit_.pointwise(2 * bytes, label(unit, "divide"), stream);
    if (shard_.size > 1) {
      emit_.collective({TransferKind::reduce_scatter, bytes}, label(unit, "reduce gradients"),
                       shard_, stream);
      replace(share, handle.reduce, "reduce-scatter output");
    }
    if (replicate_.size > 1) {
      if (shard_.size > 1) {
        stream = Stream::replicate;
        out_.wait(stream, Stream::reduce);
        out_.record_stream(current, stream);
      }
      emit_.collective({TransferKind::all_reduce, bytes / shard_.size},
                       label(unit, "reduce replicas"), replicate_, stream);
    }
    if (handle.reduce != handle.kept) copy(share, handle.kept, "cast gradient");

    const Bytes kept = emit_.bytes(handle.gradient);
    if (offload_) emit_.download(kept, Space::pinned, label(unit, "offload gradients"), stream);
    if (emit_.live(handle.gradient)) {
      emit_.pointwise(3 * kept, label(unit, "accumulate gradient"), stream);
      out_.free(current);
    } else {
      emit_.adopt(current, handle.gradient);
    }
    if (current != fresh) out_.free(fresh);
  }

  /// FULL_STATE_DICT gathers units in the master dtype, the root round its children. With
  /// offload_to_cpu each moves to the host whole, and is cloned there.
  void save_full(StateDict& state_dict) {
    const auto open = [&](int unit) {
      const Bytes bytes = padded(handles_[unit]) * size_of(handles_[unit].kept);
      const Label name = label(unit, "gathered weights");
      const BufferId whole =
          out_.alloc({shard_.size == 1 && !offload_ ? 0 : bytes, name, Category::gathered});
      emit_.collective({TransferKind::all_gather, bytes}, label(unit, "gather weights"), shard_,
                       Stream::compute);
      if (!state_dict.settings().to_cpu || shard_.size == 1) return whole;
      const BufferId on_host = out_.alloc(
          {state_dict.keeps_tensors() ? bytes : 0, name, Category::buffers, Space::pageable});
      out_.free(whole);
      return on_host;
    };
    const auto close = [&](int unit, BufferId whole) {
      for (const ParamId id : unit_at(unit).parameters) {
        // A tied weight is cloned for each of its names.
        const Bytes bytes = stage_.dtypes.kept.bytes(stage_[id]);
        state_dict.add_gathered(stage_.tied(id) ? 2 * bytes : bytes, stage_.label(id, ""));
      }
      // The module's views keep the host's copy, unless the original parameters take their place.
      if (emit_.buffer(whole).space == Space::pageable && !options_.use_orig_params) {
        state_dict.hold(whole);
      } else {
        out_.free(whole);
      }
    };
    const std::vector<int>& roots = units_.of(root_module);
    const BufferId root = roots.empty() ? no<BufferId> : open(roots.front());
    for (int unit = 0; unit < std::ssize(handles_); ++unit) {
      if (unit_at(unit).module != root_module) close(unit, open(unit));
    }
    if (!roots.empty()) close(roots.front(), root);
  }

  PipelineStage& stage_;
  Emitter& emit_;
  program::Builder& out_;
  const Options& options_;
  MeshAxis shard_, replicate_;
  bool offload_;
  bool reshards_ = false;  ///< After forward.
  Units units_;
  Gradients gradients_;
  Throttle limiter_;
  std::vector<Handle> handles_;
  std::vector<BufferId> unpinned_;  ///< Offloaded shards, until the first forward pins them.
  std::optional<OptimizerStep> optimizer_;
  int late_ = -1;  ///< Within one backward, the layer whose flat gradient is still to come.
  // By unit, within one pass.
  std::vector<bool> in_backward_;
  std::vector<bool> ready_;  ///< Unsharded or prefetched, and not used yet.
};

}  // namespace

std::unique_ptr<FrameworkHooks> wrap_fsdp1(PipelineStage& stage) {
  return std::make_unique<Fsdp1>(stage);
}

}  // namespace shardsim::frameworks
